#include <cstdio>

__global__ void square(int* values) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] *= values[i];
}

void CUDART_CB report(void* values) { printf("the first piece has %d\n", static_cast<int*>(values)[9]); }

int main() {
    const int PIECES = 4, PIECE = 1024;
    int *host, *device;
    cudaMallocHost(&host, PIECES * PIECE * sizeof(int));
    cudaMalloc(&device, PIECES * PIECE * sizeof(int));
    for (int i = 0; i < PIECES * PIECE; ++i) host[i] = i % 100;
    cudaStream_t streams[PIECES];
    cudaEvent_t done;
    cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
    for (int s = 0; s < PIECES; ++s) {
        int at = s * PIECE;
        cudaStreamCreateWithFlags(&streams[s], cudaStreamNonBlocking);
        cudaMemcpyAsync(device + at, host + at, PIECE * sizeof(int), cudaMemcpyHostToDevice, streams[s]);
        square<<<PIECE / 128, 128, 0, streams[s]>>>(device + at);
        cudaMemcpyAsync(host + at, device + at, PIECE * sizeof(int), cudaMemcpyDeviceToHost, streams[s]);
    }
    cudaEventRecord(done, streams[0]);
    cudaStreamWaitEvent(streams[1], done);
    cudaLaunchHostFunc(streams[1], report, host);
    for (cudaStream_t stream : streams) cudaStreamSynchronize(stream), cudaStreamDestroy(stream);
    long sum = 0, expected = 0;
    for (int i = 0; i < PIECES * PIECE; ++i) sum += host[i], expected += (i % 100) * (i % 100);
    printf("sum %ld of %ld\n", sum, expected);
    cudaEventDestroy(done);
    cudaFreeHost(host);
    cudaFree(device);
}
