// The CUDA runtime of a program that runs against the simulator. Each call goes to Python over a socket, and while it
// waits this process lets Python read and write its memory. process.py is the other end.
#include <cuda_runtime_api.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

using word = uint64_t;

extern "C" {
extern char __executable_start, etext;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t), __libc_free(void*);
__attribute__((weak)) int __real_main(int, char**, char**), workbench_call(int, void*, void*);
word workbench_forward(const char* name, const word* arguments);
int cuTensorMapEncodeTiled();
}

namespace {

constexpr int kArguments = 12, kFrames = 48;
struct Request {
    char name[96];
    word thread, arguments[kArguments], frames[kFrames], stacks[kFrames];
};
enum : word { kReturn, kRead, kWrite, kMap, kUnmap, kBlock, kPrint, kLength, kProtect };

int channel = -1, shared_memory;
std::recursive_mutex talking;
alignas(128) char scratch[1 << 20];

void transfer(bool out, void* data, size_t size) {
    for (char* at = static_cast<char*>(data); size;) {
        ssize_t done = syscall(out ? SYS_write : SYS_read, channel, at, size);  // The program may have its own `read`.
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) _exit(125);
        at += done, size -= done;
    }
}

void answer(word first, word second = 0) {
    word words[] = {first, second};
    transfer(true, words, sizeof words);
}

bool is_mapped(word address, word size) {
    word page = address & -word(getpagesize());
    return !msync(reinterpret_cast<void*>(page), address + std::max<word>(size, 1) - page, MS_ASYNC);
}

// The sizes of the host's allocations, so that a copy past one is caught.
class Blocks {
    std::recursive_mutex lock;
    bool busy = false;  // The map allocates too.
    std::map<word, word>* sizes = nullptr;

  public:
    template <class Work> void use(Work work) {
        std::lock_guard held(lock);
        if (busy) return;
        busy = true;
        work(*(sizes ? sizes : sizes = new std::map<word, word>));
        busy = false;
    }
    void* add(void* block, size_t size) {
        if (block) use([&](auto& all) { all[word(block)] = size; });
        return block;
    }
    void drop(void* block) {
        if (block) use([&](auto& all) { all.erase(word(block)); });
    }
} blocks;

word serve() {
    for (;;) {
        struct { word kind, address, size, offset; } order;
        transfer(false, &order, sizeof order);
        void* place = reinterpret_cast<void*>(order.address);
        word start = 0, size = 0;
        switch (order.kind) {
            case kReturn:
                return order.address;
            case kRead:
            case kWrite:
                answer(size = is_mapped(order.address, order.size));
                if (size) transfer(order.kind == kRead, place, order.size);
                break;
            case kMap:
                answer(place == mmap(place, order.size, PROT_READ | PROT_WRITE, MAP_SHARED, shared_memory, order.offset));
                break;
            case kUnmap:
                answer(!munmap(place, order.size));
                break;
            case kProtect:
                answer(!mprotect(place, order.size, order.offset ? PROT_NONE : PROT_READ | PROT_WRITE));
                break;
            case kBlock:
                blocks.use([&](auto& all) {
                    auto found = all.upper_bound(order.address);
                    if (found != all.begin() && order.address - (--found)->first < found->second)
                        start = found->first, size = found->second;
                });
                answer(start, size);
                break;
            case kPrint:
                for (char piece[4096]; order.size; order.size -= size) {
                    transfer(false, piece, size = std::min<word>(order.size, sizeof piece));
                    fwrite(piece, 1, size, stdout);
                }
                break;
            case kLength:
                answer(is_mapped(order.address, 1) ? strlen(static_cast<char*>(place)) : 0);
        }
    }
}

template <class... Values> word forward(const char* name, Values... values) {
    word arguments[kArguments] = {word(values)...};
    return workbench_forward(name, arguments);
}

void crashed(int signal, siginfo_t* info, void* context) {
    fflush(stdout);
    mcontext_t& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
    forward("signal", signal, info->si_code == SI_KERNEL, info->si_addr, &registers, sizeof registers);
}

// Ahead of the constructors that register kernels.
__attribute__((constructor(101))) void start() {
    sscanf(getenv("WORKBENCH_RUNTIME"), "%d %d", &channel, &shared_memory);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    forward("start", &__executable_start, &etext, scratch, sizeof scratch, &cuTensorMapEncodeTiled);
    static char spare_stack[1 << 18];
    stack_t stack{spare_stack, 0, sizeof spare_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = crashed;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) sigaction(signal, &action, nullptr);
}

const char* text_of(const char* name, cudaError_t error) {
    static char texts[2][1024][160];
    char* text = texts[!strcmp(name, "cudaGetErrorName")][unsigned(error) % 1024];
    forward(name, error, text, sizeof texts[0][0]);
    return text;
}

template <class Field> void fill(Field& field, cudaDeviceAttr attribute) {
    int value = 0;
    cudaDeviceGetAttribute(&value, attribute, 0);
    field = value;
}

}  // namespace

extern "C" {

word workbench_forward(const char* name, const word* arguments) {
    Request request = {};
    strncpy(request.name, name, sizeof request.name - 1);
    request.thread = syscall(SYS_gettid);
    memcpy(request.arguments, arguments, sizeof request.arguments);
    int depth = 0;
    auto record = [&](_Unwind_Context* frame) {
        request.frames[depth] = _Unwind_GetIP(frame), request.stacks[depth] = _Unwind_GetCFA(frame);
        return ++depth < kFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
    };
    _Unwind_Backtrace([](_Unwind_Context* frame, void* work) { return (*(decltype(record)*)work)(frame); }, &record);
    std::lock_guard held(talking);
    transfer(true, &request, sizeof request);
    return serve();
}

// Python names a function to call, and has put its arguments in `scratch`. A negative number means `main`.
int __wrap_main(int count, char** words, char** environment) {
    for (int threw = 0;;) {
        fflush(stdout);
        int number = forward("ready", threw);
        if (number < 0) return __real_main(count, words, environment);
        threw = workbench_call(number, scratch + sizeof scratch / 2, scratch);
    }
}

#pragma GCC visibility push(default)
void* malloc(size_t size) { return blocks.add(__libc_malloc(size), size); }
void* calloc(size_t count, size_t size) { return blocks.add(__libc_calloc(count, size), count * size); }
void* realloc(void* block, size_t size) {
    blocks.drop(block);
    return blocks.add(__libc_realloc(block, size), size);
}
void free(void* block) {
    if (block && !(word(block) & (word(1) << 39) - 1)) forward("free", block);  // As the simulator's addresses are.
    blocks.drop(block);
    __libc_free(block);
}
#pragma GCC visibility pop

const char* cudaGetErrorString(cudaError_t error) { return text_of("cudaGetErrorString", error); }
const char* cudaGetErrorName(cudaError_t error) { return text_of("cudaGetErrorName", error); }

// A launch has finished by the time that it returns, so a callback need not wait.
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    cudaError_t status = cudaError_t(forward("cudaStreamSynchronize", stream));
    if (!status) function(data);
    return status;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data, unsigned) {
    cudaError_t status = cudaError_t(forward("cudaStreamSynchronize", stream));
    if (!status) function(stream, status, data);
    return status;
}

// Here, since the struct's layout changes from one toolkit to the next.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int number) {
    *device = {};
    if (word status = forward("cudaSetDevice", number)) return cudaError_t(status);
    strcpy(device->name, "Kernel Workbench simulator");
    size_t unused;
    forward("cudaMemGetInfo", &unused, &device->totalGlobalMem);
    for (int axis = 0; axis < 3; ++axis) {
        fill(device->maxThreadsDim[axis], cudaDeviceAttr(cudaDevAttrMaxBlockDimX + axis));
        fill(device->maxGridSize[axis], cudaDeviceAttr(cudaDevAttrMaxGridDimX + axis));
    }
    fill(device->major, cudaDevAttrComputeCapabilityMajor);
    fill(device->minor, cudaDevAttrComputeCapabilityMinor);
    fill(device->multiProcessorCount, cudaDevAttrMultiProcessorCount);
    fill(device->warpSize, cudaDevAttrWarpSize);
    fill(device->maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
    fill(device->maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
    fill(device->maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
    fill(device->regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
    fill(device->regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
    fill(device->sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
    fill(device->sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
    fill(device->sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    fill(device->reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
    fill(device->totalConstMem, cudaDevAttrTotalConstantMemory);
    fill(device->memPitch, cudaDevAttrMaxPitch);
    fill(device->textureAlignment, cudaDevAttrTextureAlignment);
    fill(device->asyncEngineCount, cudaDevAttrAsyncEngineCount);
    fill(device->concurrentKernels, cudaDevAttrConcurrentKernels);
    fill(device->canMapHostMemory, cudaDevAttrCanMapHostMemory);
    fill(device->unifiedAddressing, cudaDevAttrUnifiedAddressing);
    fill(device->managedMemory, cudaDevAttrManagedMemory);
    fill(device->concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess);
    fill(device->cooperativeLaunch, cudaDevAttrCooperativeLaunch);
    fill(device->clusterLaunch, cudaDevAttrClusterLaunch);
    fill(device->memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
    return cudaSuccess;
}

}  // extern "C"
