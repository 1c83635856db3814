"""What a sampled warp can be waiting for, under the names that NVIDIA's tools use."""

REASONS = {
    "selected": "running",
    "not_selected": "ready, while another warp ran",
    "long_scoreboard": "waiting for a load from global or local memory",
    "short_scoreboard": "waiting for shared memory, a shuffle or a special function",
    "wait": "waiting for an earlier arithmetic result",
    "barrier": "waiting at a barrier for the rest of the block",
    "membar": "waiting at a memory fence",
    "lg_throttle": "waiting for room in the queue of global and local accesses",
    "mio_throttle": "waiting for room in the queue of shared accesses and special functions",
    "tex_throttle": "waiting for room in the queue of texture accesses",
    "math_pipe_throttle": "waiting for a busy arithmetic unit",
    "branch_resolving": "waiting for a branch's target",
    "no_instructions": "waiting for code to be fetched",
    "imc_miss": "waiting for constant memory",
    "dispatch_stall": "held back by the dispatcher",
    "drain": "finished, and waiting for stores",
    "sleeping": "asleep, or yielding to other threads",
    "gmma": "waiting for a warpgroup's matrix product",
    "warpgroup_arrive": "waiting for the rest of the warpgroup",
    "misc": "waiting for something else",
}


def explain(reason: str) -> str:
    return REASONS.get(reason, reason.replace("_", " "))
