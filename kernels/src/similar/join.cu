// Each block multiplies a tile of probe rows by a tile of build rows on the tensor cores, a slab at
// a time, and tests the products while they are still in its registers. Each warp has a quarter.

const int TILE = 128, STAGES = 3;
// In pieces of 16 bytes: a tile's scales and shifts, and one of its slabs of 32 values for each row.
const int HEAD = TILE / 2, SLAB = TILE * 4;

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ void fetch(uint4* to, const uint4* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(to)), "l"(from));
}
#define END_FETCH asm volatile("cp.async.commit_group;")
#define AWAIT_FETCH asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory")

__device__ __forceinline__ void multiply(float* sums, uint2 upper, uint2 lower, uint2 across) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(across.x), "r"(across.y));
}
#else
__device__ __forceinline__ void fetch(uint4* to, const uint4* from) { *to = *from; }
#define END_FETCH
#define AWAIT_FETCH

__device__ __forceinline__ void multiply(float* sums, unsigned upper, unsigned lower, unsigned across) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(across));
}

__device__ __forceinline__ void multiply(float* sums, uint2 upper, uint2 lower, uint2 across) {
    multiply(sums, upper.x, lower.x, across.x);
    multiply(sums, upper.y, lower.y, across.y);
}
#endif

KERNEL {
    __shared__ uint4 staged[STAGES][2][SLAB];
    const int slabs = job.size, lane = threadIdx.x % 32, top = threadIdx.x / 64 * 64, left = threadIdx.x / 32 % 2 * 64;
    const unsigned probe_tile = job.probe_start / TILE + blockIdx.x, build_tile = job.build_start / TILE + blockIdx.y;
    const uint4* down = (const uint4*)probe + (size_t)probe_tile * (HEAD + slabs * SLAB);
    const uint4* across = (const uint4*)build + (size_t)build_tile * (HEAD + slabs * SLAB);

    const auto stage = [&](int slab) {
        if (slab < slabs) {
#pragma unroll
            for (int part = 0; part < SLAB / THREADS; part++) {
                const int piece = part * THREADS + threadIdx.x;
                fetch(&staged[slab % STAGES][0][piece], down + HEAD + slab * SLAB + piece);
                fetch(&staged[slab % STAGES][1][piece], across + HEAD + slab * SLAB + piece);
            }
        }
        END_FETCH;
    };

    float sums[4][8][4] = {};
    for (int slab = 0; slab < STAGES - 1; slab++) stage(slab);
    for (int slab = 0; slab < slabs; slab++) {
        AWAIT_FETCH;
        __syncthreads();
        stage(slab + STAGES - 1);
        // The order of a product's terms is free, so a thread's share of a row is simply one piece.
        uint4 rows[8], columns[8];
#pragma unroll
        for (int group = 0; group < 8; group++) {
            rows[group] = staged[slab % STAGES][0][4 * top + 32 * group + lane];
            columns[group] = staged[slab % STAGES][1][4 * left + 32 * group + lane];
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const auto of = [half](uint4 piece) { return half ? make_uint2(piece.z, piece.w) : make_uint2(piece.x, piece.y); };
#pragma unroll
            for (int place = 0; place < 32; place++) {
                const int i = place / 8, j = place % 8;
                multiply(sums[i][j], of(rows[2 * i]), of(rows[2 * i + 1]), of(columns[j]));
            }
        }
    }

    // A thread has every eighth row, and two of every eight columns. NaN passes no test.
    const unsigned first_row = probe_tile * TILE + top + lane / 4, first_column = build_tile * TILE + left + lane % 4 * 2;
    float scales[8], least[8];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const unsigned row = first_row + 8 * i;
        scales[i] = ((const float2*)down)[row % TILE].x;
        least[i] = row >= job.probe_start && row < job.probe_end ? floors[row] : __int_as_float(-1);
    }
#pragma unroll
    for (int j = 0; j < 8; j++) {
        const float4 terms = ((const float4*)across)[(first_column % TILE + 8 * j) / 2];
        const auto score = [&](int i, int second) {
            const float scale = second ? terms.z : terms.x, shift = second ? terms.w : terms.y;
            return fmaf(scales[i], fmaf(scale, sums[i / 2][j][i % 2 * 2 + second], scale * job.margin), -shift);
        };
        bool any = false;
#pragma unroll
        for (int place = 0; place < 16; place++) any |= score(place / 2, place % 2) >= least[place / 2];
        if (!any) continue;
#pragma unroll
        for (int place = 0; place < 16; place++) {
            const unsigned i = place / 2, column = first_column + 8 * j + place % 2;
            if (score(i, place % 2) >= least[i] && column >= job.build_start && column < job.build_end) {
                emit({column, first_row + 8 * i, score(i, place % 2)}, job, pairs, count);
            }
        }
    }
}
