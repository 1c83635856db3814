#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <algorithm>
#include <iostream>

struct halve {
    __host__ __device__ int operator()(int x) const { return x / 2; }
};

int main() {
    thrust::host_vector<int> given(20000);
    for (size_t i = 0; i < given.size(); ++i) given[i] = i * 7919 % 1000;
    thrust::device_vector<int> values = given;
    thrust::sort(values.begin(), values.end());
    std::sort(given.begin(), given.end());
    std::cout << "sorted: " << (given == thrust::host_vector<int>(values)) << "\n";
    thrust::transform(values.begin(), values.end(), values.begin(), halve());
    std::cout << "sum " << thrust::reduce(values.begin(), values.end()) << "\n";
    thrust::inclusive_scan(values.begin(), values.end(), values.begin());
    std::cout << "last " << values.back() << "\n";
}
