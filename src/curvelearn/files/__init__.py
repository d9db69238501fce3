"""Everything between users' files and the models.

formats, header -> table (cells, stamps) -> layouts, logs -> matching -> recipe -> forecast -> output
"""
