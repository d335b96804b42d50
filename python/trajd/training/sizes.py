"""The sizes of network that can be trained from scratch."""

from dataclasses import replace

from trajd.data.model_file import STANDARD

# The smaller two encode one step that looks far back, which costs a fraction of many that look a little way back.
_SMALL = replace(
    STANDARD,
    hidden_dim=48,
    num_heads=6,
    head_dim=8,
    num_freq_bands=8,
    num_agent_layers=1,
    num_dec_layers=1,
    num_recurrent_steps=2,
    time_span=25,
    num_t2m_steps=1,
    pl2pl_radius=10,
    pl2a_radius=30,
    a2a_radius=30,
    pl2m_radius=80,
    a2m_radius=60,
)
_MEDIUM = replace(
    _SMALL,
    hidden_dim=96,
    num_heads=8,
    head_dim=12,
    num_freq_bands=16,
    num_dec_layers=2,
    num_recurrent_steps=3,
    time_span=40,
    pl2pl_radius=30,
    pl2a_radius=50,
    a2a_radius=50,
    pl2m_radius=120,
    a2m_radius=100,
)
SIZES = {"small": _SMALL, "medium": _MEDIUM, "standard": STANDARD}
