// Runs CUDA C++ on the host. Each thread of a block is a fiber, and the blocks run one after another, from the
// last to the first. A fiber runs until it reaches a barrier or a shuffle, and then hands over to its neighbour.
// ThreadSanitizer is told that only barriers order the fibers, so it sees the races that a GPU would have.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

#define ON_THE_HOST
#define KERNEL(...) static void
#define DYNAMIC_SHARED(Type, name) Type* name = static_cast<Type*>(host::dynamic_shared)
#define __shared__ static
#define __device__
#define __forceinline__ inline
#define threadIdx (host::Index{host::own_thread()})
#define UNWATCHED __attribute__((no_sanitize("thread", "address"), noinline))

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#else
inline void* __tsan_get_current_fiber() { return nullptr; }
inline void* __tsan_create_fiber(unsigned) { return nullptr; }
inline void __tsan_switch_to_fiber(void*, unsigned) {}
inline void __tsan_acquire(void*) {}
inline void __tsan_release(void*) {}
constexpr unsigned __tsan_switch_to_fiber_no_sync = 1;
#endif

// swapcontext makes a system call, which would cost a hundred times as much.
extern "C" void swap_stacks(void** own, void* other);
asm(R"(.text
.type swap_stacks, @function
swap_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret)");

namespace host {

constexpr unsigned MOST_THREADS = 1024;
constexpr unsigned CALLER = MOST_THREADS;
constexpr size_t STACK_BYTES = 32 * 1024 + 192;

struct Index {
  unsigned x;
};

enum Stop { BARRIER = 1, SHUFFLE, END };

struct Fiber {
  void* stack;
  void* watcher;
  Stop stop;              // the last that it reached,
  unsigned long history;  // and a hash of them all
  unsigned barriers, shuffles;
  unsigned long offered[2];
};

static Fiber fibers[MOST_THREADS + 1];
static unsigned running = CALLER;
static Index blockIdx, blockDim;
static void* dynamic_shared;
static void (*body)();
static const char* fault;
static long marks[4];  // ThreadSanitizer's: two for alternate barriers, then a block's start and its end

UNWATCHED static unsigned own_thread() { return running; }

UNWATCHED static void hand_over(unsigned next) {
  Fiber& own = fibers[running];
  running = next;
  __tsan_switch_to_fiber(fibers[next].watcher, __tsan_switch_to_fiber_no_sync);
  swap_stacks(&own.stack, fibers[next].stack);
}

// Threads arrive in order, so each can compare its path with that of the one before. Warps need only agree on
// the barriers.
UNWATCHED static void arrive(Stop stop) {
  Fiber& own = fibers[running];
  own.history = own.history * 31 + stop;
  own.stop = stop;
  if (running == 0) return;
  const Fiber& before = fibers[running - 1];
  if (running % 32 ? own.history != before.history : stop != SHUFFLE && stop != before.stop) {
    fault = "the threads of a block reach different barriers or shuffles";
    hand_over(CALLER);
  }
}

UNWATCHED static void barrier() {
  long* mark = marks + fibers[running].barriers++ % 2;
  arrive(BARRIER);
  __tsan_release(mark);
  hand_over((running + 1) % blockDim.x);
  __tsan_acquire(mark);
}

UNWATCHED static unsigned long shuffle(unsigned long value, unsigned lane) {
  const unsigned first = running / 32 * 32;
  const unsigned turn = fibers[running].shuffles++ % 2;
  fibers[running].offered[turn] = value;
  arrive(SHUFFLE);
  hand_over(first + (running + 1) % 32);
  return fibers[first + lane].offered[turn];
}

UNWATCHED static void live() {
  for (;;) {
    __tsan_acquire(marks + 2);
    body();
    arrive(END);
    __tsan_release(marks + 3);
    hand_over(running + 1 < blockDim.x ? running + 1 : CALLER);
  }
}

UNWATCHED static void run_block() {
  alignas(64) static char stacks[MOST_THREADS][STACK_BYTES];
  fibers[CALLER].watcher = __tsan_get_current_fiber();
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    Fiber& fiber = fibers[thread];
    if (!fiber.stack) {
      void** end = reinterpret_cast<void**>(stacks[thread] + STACK_BYTES);
      end[-2] = reinterpret_cast<void*>(live);
      fiber.stack = end - 8;
      fiber.watcher = __tsan_create_fiber(0);
    }
    fiber.history = fiber.barriers = fiber.shuffles = 0;
  }
  __tsan_release(marks + 2);
  hand_over(0);
  __tsan_acquire(marks + 3);
  for (unsigned thread = 0; fault && thread < MOST_THREADS; ++thread) fibers[thread].stack = nullptr;
}

struct Launch {
  long blocks, threads, shared_bytes;
  const char* kinds;  // of the arguments: p for a pointer, q for an integer and d for a double
  const long* words;
};

template <class T> T from_word(long word) {
  T value;
  std::memcpy(&value, &word, sizeof value);
  return value;
}

template <class T> constexpr char kind_of() {
  static_assert(sizeof(T) == 8, "every argument of a kernel has eight bytes");
  return std::is_pointer_v<T> ? 'p' : std::is_integral_v<T> ? 'q' : 'd';
}

template <class... Types, size_t... places>
void call(void (*kernel)(Types...), const long* words, std::index_sequence<places...>) {
  kernel(from_word<Types>(words[places])...);
}

// Returns what went wrong, or null.
template <class... Types> const char* run(void (*kernel)(Types...), long threads, const Launch& launch) {
  const char kinds[] = {kind_of<Types>()..., 0};
  if (std::strcmp(kinds, launch.kinds)) return "the arguments are not of the kernel's types";
  if (launch.threads != threads) return "the block is not of the kernel's size";
  static decltype(kernel) own_kernel;
  static const long* own_words;
  own_kernel = kernel;
  own_words = launch.words;
  body = [] { call(own_kernel, own_words, std::index_sequence_for<Types...>()); };
  fault = nullptr;
  blockDim.x = threads;
  dynamic_shared = std::malloc(launch.shared_bytes);
  for (long block = launch.blocks - 1; block >= 0 && !fault; --block) {
    std::memset(dynamic_shared, 0xa5, launch.shared_bytes);
    blockIdx.x = block;
    run_block();
  }
  std::free(dynamic_shared);
  return fault;
}

template <class T> T shuffled(T value, unsigned lane) {
  unsigned long word = 0;
  std::memcpy(&word, &value, sizeof value);
  return from_word<T>(shuffle(word, lane));
}

}  // namespace host

using host::blockDim;
using host::blockIdx;

inline void __syncthreads() { host::barrier(); }
template <class T> T __shfl_xor_sync(unsigned, T value, int mask) { return host::shuffled(value, threadIdx.x % 32 ^ mask); }
template <class T> T __shfl_up_sync(unsigned, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return host::shuffled(value, lane < distance ? lane : lane - distance);
}
template <class T> T atomicAdd(T* cell, T value) { return __atomic_fetch_add(cell, value, __ATOMIC_RELAXED); }
inline double atomicAdd(double* cell, double value) {  // no other fiber runs between the load and the store
  double before;
  __atomic_load(cell, &before, __ATOMIC_RELAXED);
  double after = before + value;
  __atomic_store(cell, &after, __ATOMIC_RELAXED);
  return before;
}
template <class T> T atomicMax(T* cell, T value) {
  const T before = __atomic_load_n(cell, __ATOMIC_RELAXED);
  if (value > before) __atomic_store_n(cell, value, __ATOMIC_RELAXED);
  return before;
}
template <class T> T atomicMin(T* cell, T value) {
  const T before = __atomic_load_n(cell, __ATOMIC_RELAXED);
  if (value < before) __atomic_store_n(cell, value, __ATOMIC_RELAXED);
  return before;
}
inline int __ffs(int value) { return __builtin_ffs(value); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

extern "C" const char* launch(const char* name, long blocks, long threads, long shared_bytes, const char* kinds,
                              const long* words);
