"""What a sampled warp can be waiting for, under the names that NVIDIA's tools use."""

REASONS = {
    "selected": "running",
    "not_selected": "ready, while another warp ran",
    "long_scoreboard": "waiting for a load from global or local memory",
    "short_scoreboard": "waiting for shared memory, a shuffle or a special function",
    "wait": "waiting for an earlier arithmetic result",
    "barrier": "waiting at a barrier for the rest of the block",
    "membar": "waiting at a memory fence",
    "lg_throttle": "the queue of global and local accesses is full",
    "mio_throttle": "the queue of shared accesses and special functions is full",
    "tex_throttle": "the queue of texture accesses is full",
    "math_pipe_throttle": "the arithmetic unit that it needs is busy",
    "branch_resolving": "waiting for a branch's target",
    "no_instructions": "waiting for its code to be fetched",
    "imc_miss": "waiting for constant memory",
    "dispatch_stall": "held back by the dispatcher",
    "drain": "finished, and waiting for its stores",
    "sleeping": "asleep, or yielding to other threads",
    "gmma": "waiting for a warpgroup's matrix product",
    "warpgroup_arrive": "waiting for the rest of its warpgroup",
    "misc": "waiting for something else",
}


def explain(reason: str) -> str:
    return REASONS.get(reason, reason.replace("_", " "))
