// A stand-in for NVIDIA's management library: one GPU, kept busy by the process named in $GPU_USER_FILE.
#include <stdio.h>
#include <stdlib.h>

struct sample { unsigned pid; unsigned long long time; unsigned sm, memory, encoder, decoder; };
enum { SUCCESS = 0, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) { *gpu = (void *)1; return SUCCESS; }

int nvmlDeviceGetProcessUtilization(void *gpu, struct sample *samples, unsigned *count, unsigned long long since) {
    FILE *file = fopen(getenv("GPU_USER_FILE"), "r");
    if (!file) return NOT_FOUND;
    unsigned pid = 0;
    int found = fscanf(file, "%u", &pid) == 1;
    fclose(file);
    if (!found) return NOT_FOUND;
    *count = 1;
    if (!samples) return INSUFFICIENT_SIZE;
    *samples = (struct sample){.pid = pid, .time = since + 1, .sm = 90};
    // Tells the test that the sample was taken.
    remove(getenv("GPU_USER_FILE"));
    return SUCCESS;
}
