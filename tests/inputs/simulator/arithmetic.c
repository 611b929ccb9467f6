// Computes the same operations on awkward values on the host and on the device, and prints each that differs.
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

enum { COUNT = 14, MAX_RESULTS = 100 };

#pragma omp begin declare target
static const double reals[COUNT] = {0,     -0.0,   1,      -1.5,      2.5,      1 / 3.0,   1e9 + 0.1,
                                    1e-42, 5e-324, 3.4e38, -1.7e308, INFINITY, -INFINITY, NAN};
static const uint64_t integers[COUNT] = {1,          2,          31,         33,        0x80,      0xffff, 0x7fffffff,
                                         0x80000001, 0xffffffff, 1ul << 53 | 1, 1ul << 63 | 5, -3ul, 0x123456789abcdef1, 77};

// The device has an instruction for each direction of rounding, and the host a mode.
#ifdef __NVPTX__
#define ROUNDED(mode, suffix, on_host, function, ...) __nv_##function##_##suffix(__VA_ARGS__)
#else
#define ROUNDED(mode, suffix, on_host, function, ...) \
  ({ fesetround(mode); volatile double result = on_host; fesetround(FE_TONEAREST); result; })
#endif
#define REAL(value) *out++ = bits(value);
#define DOWN_AND_UP(...) REAL(ROUNDED(FE_DOWNWARD, rd, __VA_ARGS__)) REAL(ROUNDED(FE_UPWARD, ru, __VA_ARGS__))
#define DIRECTED(...) DOWN_AND_UP(__VA_ARGS__) REAL(ROUNDED(FE_TOWARDZERO, rz, __VA_ARGS__))
#define WHOLE(value) *out++ = (uint64_t)(value);

static uint64_t bits(double value) {
  union {
    double real;
    uint64_t whole;
  } both = {value};
  return value != value ? 1 : both.whole;
}

static void compute(int i, int j, uint64_t *out) {
  volatile double x = reals[i], y = reals[j], z = reals[(i + j) % COUNT];
  volatile float a = x, b = y, c = z;
  volatile uint64_t m = integers[i], n = integers[j];
  volatile int32_t p = m, q = n;
  REAL(x + y) REAL(x * y) REAL(x / y) REAL(fma(x, y, z)) REAL(sqrt(x)) REAL(copysign(x, y)) REAL(fmod(x, y))
  REAL(a - b) REAL(a * b) REAL(a / b) REAL(fmaf(a, b, c)) REAL(fmaxf(a, 0.5f)) REAL(fabsf(a)) REAL(fmin(x, 0.5))
  REAL(floor(x)) REAL(ceil(x)) REAL(rint(x)) REAL(truncf(a)) REAL((float)m) REAL((double)(int64_t)m) REAL((float)p)
  DIRECTED(x + y, dadd, x, y) DIRECTED(x * y, dmul, x, y) DIRECTED(x / y, ddiv, x, y) DIRECTED(sqrt(x), dsqrt, x)
  DIRECTED(fma(x, y, z), fma, x, y, z) DIRECTED(a + b, fadd, a, b) DIRECTED(a / b, fdiv, a, b) DIRECTED(sqrtf(a), fsqrt, a)
  DIRECTED((float)x, double2float, x)
  // LLVM 19's optimiser makes these round to nearest when they should round towards zero.
  DOWN_AND_UP((double)m, ull2double, m) DOWN_AND_UP((float)p, int2float, p)
  WHOLE(x < y) WHOLE(a >= b) WHOLE(x != y) WHOLE(!(a > b)) WHOLE(fabs(x) < 2e9 ? (int)x : 0)
  WHOLE(m / n) WHOLE((int64_t)m % (int64_t)n) WHOLE(p / q) WHOLE((int64_t)p * q) WHOLE((unsigned __int128)m * n >> 64)
  WHOLE((__int128)(int64_t)m * (int64_t)n >> 64) WHOLE(((unsigned __int128)m + n) >> 63) WHOLE(((unsigned __int128)m - n) >> 63)
  WHOLE(p >> (q & 31)) WHOLE(m << (n & 63)) WHOLE((int8_t)p < (int16_t)q) WHOLE(p < q ? p : q) WHOLE(m >> 9 & 0xfff)
  WHOLE(__builtin_clzl(m)) WHOLE(__builtin_ctz(p)) WHOLE(__builtin_popcountl(m)) WHOLE(__builtin_bitreverse32(p))
  WHOLE(__builtin_bswap64(m)) WHOLE(__builtin_rotateleft32(p, q))
  // libdevice is within a few units in the last place, which rounding to a float hides.
  REAL((float)sin(x)) REAL((float)exp(x)) REAL((float)log(x)) REAL((float)pow(x, y)) REAL((float)atan2(x, y))
}
#pragma omp end declare target

int main(void) {
  static uint64_t device[COUNT * COUNT][MAX_RESULTS];
#pragma omp target teams distribute parallel for map(device)
  for (int pair = 0; pair < COUNT * COUNT; ++pair)
    compute(pair / COUNT, pair % COUNT, device[pair]);
  int nonzero = 0;
  for (int pair = 0; pair < COUNT * COUNT; ++pair) {
    uint64_t host[MAX_RESULTS] = {0};
    compute(pair / COUNT, pair % COUNT, host);
    for (int k = 0; k < MAX_RESULTS; ++k) {
      nonzero += host[k] != 0;
      if (host[k] != device[pair][k])
        printf("operation %d on values %d and %d: %lx, not %lx\n", k, pair / COUNT, pair % COUNT, device[pair][k], host[k]);
    }
  }
  printf("%s\n", nonzero > 10000 ? "compared" : "too few results");
}
