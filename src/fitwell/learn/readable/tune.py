from types import SimpleNamespace

T = SimpleNamespace(
    step=0.0,
    clip=0.5,
    chance=0.5,
    choice=0.15,
    order=0.4,
    open=(0.0, 0.3, 0.8, 1.2),
    tau=0.3,
    ramp=0.1,
    support=4.0,
    rent=5e-5,
    se=0.0,
    gate=0.5,
    mult=0.0,
    again=0.25,
    robust=1.0,
    huber=0.5,
    calm=1.0,
    tight=(1, 1, 1, 1),
)
