// Linked into a library of host code, so that its exit(), failed assert or crash ends the call and not the process.
#include <cuda_runtime_api.h>
#include <setjmp.h>
#include <signal.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <utility>

#define EXPORTED extern "C" __attribute__((visibility("default")))

extern "C" {
int workbench_call(int, void**, void*);
__attribute__((weak)) int main(int, char**);
[[noreturn]] void __real_exit(int), __real_abort();
cudaError_t __real_cudaDeviceSynchronize(), __real_cudaStreamSynchronize(cudaStream_t);
__attribute__((weak)) void __real___cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int);
}

namespace {

// As in host_library.py.
enum Ending : int { kReturned, kThrew, kExited, kSignalled, kCudaError };

thread_local sigjmp_buf* escape;
thread_local int detail;
// While a call is timed, a wait is put off until the next CUDA call. So one at its end is not timed.
thread_local bool timed, wait_is_due;
struct { const char *name, *stand_in; } variables[4096];
int variable_count;

void leave(Ending ending, int number) {
    detail = number;
    if (escape) siglongjmp(*escape, ending);
}

void crashed(int number) {
    leave(kSignalled, number);
    signal(number, SIG_DFL);  // It is another thread's.
}

Ending call(int number, void** arguments, void* results) {
    if (number < 0) {
        char name[] = "main", *words[] = {name, nullptr};
        if ((detail = main(1, words))) return kExited;
    } else if (workbench_call(number, arguments, results)) {
        return kThrew;
    }
    return (detail = cudaGetLastError()) ? kCudaError : kReturned;
}

}  // namespace

extern "C" void __wrap_exit(int status) {
    leave(kExited, status);
    __real_exit(status);
}

extern "C" void __wrap_abort() {
    leave(kSignalled, SIGABRT);
    __real_abort();
}

extern "C" void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char* function) {
    fprintf(stderr, "%s:%u: %s: Assertion `%s' failed.\n", file, line, function, condition);
    __wrap_abort();
}

extern "C" void __wrap___cudaRegisterVar(
    void** module, char* stand_in, char* address, const char* name, int outside, size_t size, int constant, int global) {
    if (variable_count < 4096) variables[variable_count++] = {name, stand_in};
    __real___cudaRegisterVar(module, stand_in, address, name, outside, size, constant, global);
}

extern "C" cudaError_t __wrap_cudaDeviceSynchronize() {
    return (wait_is_due = timed) ? cudaSuccess : __real_cudaDeviceSynchronize();
}

extern "C" cudaError_t __wrap_cudaStreamSynchronize(cudaStream_t stream) {
    return (wait_is_due = timed) ? cudaSuccess : __real_cudaStreamSynchronize(stream);
}

// For each other function that the code imports. Its arguments are integers, pointers or dim3s, in twelve words.
#define WORDS(t) t a, t b, t c, t d, t e, t f, t g, t h, t i, t j, t k, t l
#define AFTER_THE_WAIT(name)                                                     \
    extern "C" uintptr_t __real_##name(WORDS(uintptr_t));                        \
    extern "C" uintptr_t __wrap_##name(WORDS(uintptr_t)) {                       \
        if (std::exchange(wait_is_due, false)) __real_cudaDeviceSynchronize();   \
        return __real_##name(WORDS());                                           \
    }

// The symbol and the device address of each variable in turn, then null.
EXPORTED const char* workbench_variable(int number, void** address) {
    if (number >= variable_count) return nullptr;
    if (cudaGetSymbolAddress(address, variables[number].stand_in)) *address = nullptr, cudaGetLastError();
    return variables[number].name;
}

// With `guarded` off, for timing, a crash is not caught.
EXPORTED int workbench_guarded_call(int number, void** arguments, void* results, int guarded, int* said) {
    constexpr int signals[] = {SIGSEGV, SIGBUS, SIGFPE};
    struct sigaction ours = {}, theirs[3];
    ours.sa_handler = crashed;
    ours.sa_flags = SA_NODEFER | SA_ONSTACK;
    for (int i = 0; guarded && i < 3; ++i) sigaction(signals[i], &ours, &theirs[i]);
    timed = !guarded && MAY_PUT_OFF_WAITS, wait_is_due = false;
    sigjmp_buf here;
    int ending = sigsetjmp(here, 0);
    if (!ending) escape = &here, ending = call(number, arguments, results);
    escape = nullptr;
    for (int i = 0; guarded && i < 3; ++i) sigaction(signals[i], &theirs[i], nullptr);
    if (ending) cudaGetLastError();
    *said = detail;
    return ending;
}
