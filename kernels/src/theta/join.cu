
const int TILE = 128, WARP = 32, PROBE_ROWS = 32, SHARE = TILE / WARP;

// Each thread tests one tile's box against 32 probe rows. Each warp then takes the tiles that its
// threads could not rule out, holding one in its registers while the probe rows go past.
KERNEL {
    const unsigned tiles = job.size, tile = blockIdx.y * TILE + threadIdx.x, lane = threadIdx.x % WARP;
    const unsigned first = job.probe_start + blockIdx.x * PROBE_ROWS;
    const double* boxes = (const double*)build;
    const double* values = boxes + (tiles + TILE - 1) / TILE * 2 * BUILD_INPUTS * TILE;
    const double* literals = (const double*)probe;
    const double* rows = literals + LITERALS + (size_t)first * PROBE_INPUTS;

    unsigned near = 0;
    if (tile < tiles) {
        double box[2 * BUILD_INPUTS];
#pragma unroll
        for (int end = 0; end < 2 * BUILD_INPUTS; end++) {
            box[end] = boxes[(blockIdx.y * 2 * BUILD_INPUTS + end) * TILE + threadIdx.x];
        }
        for (unsigned row = 0; row < PROBE_ROWS && first + row < job.probe_end; row++) {
            const double* inputs = rows + row * PROBE_INPUTS;
            if (!isnan(inputs[0]) && !box_is_out(box, inputs, literals)) near |= 1u << row;
        }
    }

    for (unsigned owners = __ballot_sync(~0u, near); owners; owners &= owners - 1) {
        const int owner = __ffs(owners) - 1;
        const double* own = values + (tile - lane + owner) * (BUILD_INPUTS + 1) * TILE + lane;
        double held[SHARE][BUILD_INPUTS];
#pragma unroll
        for (int place = 0; place < SHARE * BUILD_INPUTS; place++) held[place % SHARE][place / SHARE] = own[place * WARP];

        for (unsigned left = __shfl_sync(~0u, near, owner); left; left &= left - 1) {
            const unsigned row = __ffs(left) - 1;
            bool out[SHARE], all_out = true;
#pragma unroll
            for (int part = 0; part < SHARE; part++) {
                all_out &= out[part] = pair_is_out(held[part], rows + row * PROBE_INPUTS, literals);
            }
            if (all_out) continue;
#pragma unroll
            for (int part = 0; part < SHARE; part++) {
                const double source = own[BUILD_INPUTS * TILE + part * WARP];
                if (!out[part] && source >= 0) emit({(unsigned)source, first + row, 0.0f}, job, pairs, count);
            }
        }
    }
}
