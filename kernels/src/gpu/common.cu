struct Pair {
    unsigned build, probe;
    float score;
};

struct Job {
    unsigned build_start, build_end, probe_start, probe_end, size, capacity;
    float margin;
};

#define THREADS 128

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS) run( \
    const char* __restrict__ build, const char* __restrict__ probe, const float* __restrict__ floors, \
    const Job job, Pair* __restrict__ pairs, unsigned* __restrict__ count)

// Candidates that do not fit are still counted, so the host knows to run the window again in parts.
__device__ __forceinline__ void emit(Pair pair, const Job& job, Pair* pairs, unsigned* count) {
    const unsigned place = atomicAdd(count, 1);
    if (place < job.capacity) pairs[place] = pair;
}
