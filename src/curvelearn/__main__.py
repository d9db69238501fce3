"""`python -m curvelearn`."""

from curvelearn.cli import main

if __name__ == "__main__":
    main()
