
KERNEL {
    const unsigned row = blockIdx.x * THREADS + threadIdx.x;
    const double* literals = (const double*)probe;
    const double* inputs = literals + LITERALS + (size_t)row * PROBE_INPUTS;
    if (row >= job.probe_end) return;
    if (isnan(inputs[0]) || !row_is_out(nullptr, inputs, literals)) emit({0u, row, 0.0f}, job, pairs, count);
}
