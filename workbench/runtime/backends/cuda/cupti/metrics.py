"""The counters that a profile reads: our name for each, and NVIDIA's. Of several, the first that a chip has is used."""

_PEAK = ".avg.pct_of_peak_sustained_elapsed"

# A name that ends in `_use` is the share of the launch for which that unit was busy.
LAUNCH = {
    "nanoseconds": ("gpu__time_duration.sum",),
    "cycles": ("sm__cycles_elapsed.max",),
    "active_cycles": ("sm__cycles_active.sum",),
    "dram_bytes_read": ("dram__bytes_read.sum", "dram__bytes_op_read.sum"),
    "dram_bytes_written": ("dram__bytes_write.sum", "dram__bytes_op_write.sum"),
    "l2_bytes_read": ("l1tex__m_xbar2l1tex_read_bytes.sum",),
    "l2_bytes_written": ("l1tex__m_l1tex2xbar_write_bytes.sum",),
    "l2_hit_rate": ("lts__t_sector_hit_rate.pct",),
    "achieved_occupancy": ("sm__warps_active.avg.pct_of_peak_sustained_active",),
    "l2_use": (f"lts__throughput{_PEAK}",),
    "l2_atomic_use": ("lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",),
    "l1_use": (f"l1tex__throughput{_PEAK}",),
    "issue_use": (f"smsp__issue_active{_PEAK}",),
    "alu_use": (f"sm__pipe_alu_cycles_active{_PEAK}",),
    "fma_use": (f"sm__pipe_fma_cycles_active{_PEAK}",),
    "fp64_use": (f"sm__pipe_fp64_cycles_active{_PEAK}",),
    "special_function_use": (f"sm__inst_executed_pipe_xu{_PEAK}",),
    "load_store_use": (f"sm__inst_executed_pipe_lsu{_PEAK}",),
    "tensor_use": (f"sm__pipe_tensor_cycles_active{_PEAK}",),
}

# There is one such counter for each type of operand. The types differ from chip to chip.
TENSOR_OPERATIONS = "sm__ops_path_tensor_src_"

INSTRUCTION = {
    "executed": "smsp__sass_inst_executed",
    "threads": "smsp__sass_thread_inst_executed",
    "enabled_threads": "smsp__sass_thread_inst_executed_pred_on",
    "sectors": "smsp__sass_sectors_mem_global",
    "ideal_sectors": "smsp__sass_sectors_mem_global_ideal",
    "wavefronts": "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
    "ideal_wavefronts": "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
    "local_sectors": "smsp__sass_sectors_mem_local",
}
