// y = a x + y + OFFSET: the small kernel on which `workbench record` times the workbench's own overheads.
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i] + OFFSET;
}
