#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "corpus.cuh"

//: x=small*1 y=4 grid=2 block=96
KERNEL cub_block_reduce(const float* x, float* y) {
    using Warps = cub::BlockReduce<float, 96>;
    using Raking = cub::BlockReduce<float, 96, cub::BLOCK_REDUCE_RAKING>;
    __shared__ Warps::TempStorage first;
    __shared__ Raking::TempStorage second;
    float all = Warps(first).Sum(in(x, 0)), some = Raking(second).Sum(in(x, 0), 70);
    if (rank() == 0) y[blockIdx.x] = all, y[2 + blockIdx.x] = some;
}

//: x=small*4 y=*4
KERNEL cub_block_scan(const int* x, int* y) {
    using Load = cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<int, 64>;
    using Store = cub::BlockStore<int, 64, 4, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union { Load::TempStorage load; Scan::TempStorage scan; Store::TempStorage store; } storage;
    int items[4];
    Load(storage.load).Load(x, items);
    __syncthreads();
    Scan(storage.scan).ExclusiveSum(items, items);
    __syncthreads();
    Store(storage.store).Store(y, items);
}

//: x=bits*2 y=*2
KERNEL cub_radix_sort(const short* x, short* y) {
    using Sort = cub::BlockRadixSort<short, 64, 2>;
    __shared__ Sort::TempStorage storage;
    short keys[2] = {in(x, 0), in(x, 1)};
    Sort(storage).Sort(keys);
    out(y, keys[0], keys[1]);
}

//: x=normal*2 y=*2
KERNEL cub_merge_sort(const float* x, float* y) {
    using Sort = cub::BlockMergeSort<float, 64, 2>;
    __shared__ Sort::TempStorage storage;
    float keys[2] = {in(x, 0), in(x, 1)};
    Sort(storage).Sort(keys, [](float a, float b) { return a < b; });
    out(y, keys[0], keys[1]);
}

//: x=bits*2 y=16
KERNEL cub_histogram(const u32* x, u32* y) {
    using Histogram = cub::BlockHistogram<unsigned char, 64, 2, 16>;
    __shared__ Histogram::TempStorage storage;
    __shared__ u32 bins[16];
    unsigned char samples[2] = {(unsigned char)(in(x, 0) & 15), (unsigned char)(in(x, 1) & 15)};
    Histogram(storage).Histogram(samples, bins);
    __syncthreads();
    if (rank() < 16) y[rank()] = bins[rank()];
}

//: x=small*1 y=*3
KERNEL cub_warp_primitives(const int* x, int* y) {
    __shared__ cub::WarpScan<int>::TempStorage scans[2];
    __shared__ cub::WarpReduce<int, 8>::TempStorage eights[8];
    __shared__ cub::WarpReduce<int, 7>::TempStorage sevens[2];
    int a = in(x, 0), prefix, seven = 0;
    cub::WarpScan<int>(scans[rank() / 32]).InclusiveSum(a, prefix);
    int eight = cub::WarpReduce<int, 8>(eights[rank() / 8]).Sum(a);
    if (rank() % 32 < 7) seven = cub::WarpReduce<int, 7>(sevens[rank() / 32]).Sum(a);
    out(y, prefix, rank() % 8 ? 0 : eight, rank() % 32 ? 0 : seven);
}
