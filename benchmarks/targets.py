"""Print a measured figure beside its target."""


def show(label, value, most=None, least=None):
    met = (most is None or value <= most) and (least is None or value >= least)
    target = " and ".join(
        f"{word} {end:.4g}" for word, end in (("at least", least), ("at most", most)) if end is not None
    )
    print(f"{label:<68} {value:>10.4g}" + (f"   {target}: {'met' if met else 'MISSED'}" if target else ""), flush=True)
