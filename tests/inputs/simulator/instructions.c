// Runs PTX instructions on every triple of some awkward values, and prints a hash of each instruction's results.
// instructions.txt is what this program printed on an NVIDIA H100, and so what the simulator must print.
//
// An instruction finds its sources in h1 to h3 (16 bits), r1 to r3 (32 bits) or d1 to d3 (64 bits), and leaves its
// result in h0, r0, d0 or the predicate p. Approximations are left out, since only their error is specified.
#include <stdint.h>
#include <stdio.h>

enum Kind { INTEGER, HALF, SINGLE, DOUBLE };
enum { COUNT = 16 };

#pragma omp begin declare target
static const uint64_t values[4][COUNT] = {
    {0, 1, 5, 31, 32, 33, 64, 0x80, 0xffff, 0x7fffffff, 0x80000000, 0xffffffff, 0x123456789abcdef1, 0x7fffffffffffffff,
     0x8000000000000000, 0xffffffffffffffff},
    {0, 0x8000, 1, 0x83ff, 0x3c00, 0xbe003c01, 0x4100, 0x3555, 0xc5003800, 0x7bff, 0x7c00, 0xfc00, 0x7e00, 0x3f80, 0x1234,
     0x7f807f7f},
    {0, 0x80000000, 1, 0x807fffff, 0x3f800000, 0xbfc00000, 0x40200000, 0x3eaaaaab, 0x4f000000, 0xdf000001, 0x7f7fffff,
     0x7f800000, 0xff800000, 0x7fc00000, 0x00800001, 0x477ff001},
    {0, 0x8000000000000000, 3, 0x800fffffffffffff, 0x3ff0000000000000, 0xbff8000000000000, 0x4004000000000000,
     0x3fd5555555555555, 0x41e0000000000001, 0xc3e0000000000001, 0x7fefffffffffffff, 0x7ff0000000000000,
     0xfff0000000000000, 0x7ff8000000000000, 0x3690000000000001, 0x40effe0000000001},
};

// Which NaN an instruction gives is not specified.
static uint64_t one_nan(enum Kind kind, uint64_t bits) {
  const uint64_t infinity[] = {0, 0x7c00, 0x7f800000, 0x7ff0000000000000};
  const uint64_t magnitude[] = {0, 0x7fff, 0x7fffffff, 0x7fffffffffffffff};
  return (bits & magnitude[kind]) > infinity[kind] ? 1 : bits;
}
#pragma omp end declare target

#define ROUNDED(X, in, out, name, rest) \
  X(in, out, name ".rn" rest) X(in, out, name ".rz" rest) X(in, out, name ".rm" rest) X(in, out, name ".rp" rest)
#define INTEGRAL(X, in, out, rest) \
  X(in, out, "cvt.rni" rest) X(in, out, "cvt.rzi" rest) X(in, out, "cvt.rmi" rest) X(in, out, "cvt.rpi" rest)
#define WHOLE(X, text) X(INTEGER, INTEGER, text)
#define EACH_SIGN(X, name, rest) WHOLE(X, name ".s" rest) WHOLE(X, name ".u" rest)
#define BINARY(X, name) \
  EACH_SIGN(X, name, "16 h0, h1, h2") EACH_SIGN(X, name, "32 r0, r1, r2") EACH_SIGN(X, name, "64 d0, d1, d2")
#define REAL(X, name, singles, doubles) \
  ROUNDED(X, SINGLE, SINGLE, name, ".f32 " singles) ROUNDED(X, DOUBLE, DOUBLE, name, ".f64 " doubles) \
  X(SINGLE, SINGLE, name ".rn.ftz.f32 " singles)
#define COMPARE(X, name) X(SINGLE, INTEGER, "setp." name ".f32 p, r1, r2")
#define NOT_BY_ZERO "or.b32 r2, r2, 2; or.b64 d2, d2, 2; "

#define INSTRUCTIONS(X) \
  BINARY(X, "add") BINARY(X, "sub") BINARY(X, "mul.lo") BINARY(X, "mul.hi") BINARY(X, "min") BINARY(X, "max") \
  EACH_SIGN(X, NOT_BY_ZERO "div", "32 r0, r1, r2") EACH_SIGN(X, NOT_BY_ZERO "div", "64 d0, d1, d2") \
  EACH_SIGN(X, NOT_BY_ZERO "rem", "32 r0, r1, r2") EACH_SIGN(X, NOT_BY_ZERO "rem", "64 d0, d1, d2") \
  EACH_SIGN(X, "mul.wide", "16 r0, h1, h2") EACH_SIGN(X, "mad.wide", "32 d0, r1, r2, d3") \
  EACH_SIGN(X, "mad.lo", "64 d0, d1, d2, d3") EACH_SIGN(X, "mad.hi", "32 r0, r1, r2, r3") \
  EACH_SIGN(X, "mul24.lo", "32 r0, r1, r2") EACH_SIGN(X, "mul24.hi", "32 r0, r1, r2") \
  EACH_SIGN(X, "sad", "32 r0, r1, r2, r3") WHOLE(X, "add.sat.s32 r0, r1, r2") WHOLE(X, "sub.sat.s32 r0, r1, r2") \
  WHOLE(X, "abs.s32 r0, r1") WHOLE(X, "neg.s64 d0, d1") WHOLE(X, "not.b16 h0, h1") WHOLE(X, "xor.b64 d0, d1, d2") \
  WHOLE(X, "shl.b32 r0, r1, r2") WHOLE(X, "shl.b64 d0, d1, r2") EACH_SIGN(X, "shr", "32 r0, r1, r2") \
  EACH_SIGN(X, "shr", "64 d0, d1, r2") WHOLE(X, "shf.l.wrap.b32 r0, r1, r2, r3") WHOLE(X, "shf.r.wrap.b32 r0, r1, r2, r3") \
  WHOLE(X, "shf.l.clamp.b32 r0, r1, r2, r3") WHOLE(X, "shf.r.clamp.b32 r0, r1, r2, r3") \
  WHOLE(X, "popc.b64 r0, d1") WHOLE(X, "clz.b32 r0, r1") WHOLE(X, "clz.b64 r0, d1") WHOLE(X, "brev.b32 r0, r1") \
  EACH_SIGN(X, "bfind", "32 r0, r1") EACH_SIGN(X, "bfind.shiftamt", "64 r0, d1") \
  EACH_SIGN(X, "bfe", "32 r0, r1, r2, r3") EACH_SIGN(X, "bfe", "64 d0, d1, 9, 40") \
  WHOLE(X, "bfi.b32 r0, r1, r2, r3, 9") WHOLE(X, "prmt.b32 r0, r1, r2, r3") \
  WHOLE(X, "add.cc.u32 r0, r1, r2; addc.u32 r0, r0, r3") WHOLE(X, "sub.cc.u64 d0, d1, d2; subc.cc.u64 d0, d3, d1; subc.u64 d0, d0, 0") \
  WHOLE(X, "mad.lo.cc.u32 r0, r1, r2, r3; madc.hi.cc.u32 r0, r1, r2, r0; addc.u32 r0, r0, 0") \
  WHOLE(X, "mov.b64 d0, {r1, r2}") WHOLE(X, "mov.b32 {_, h0}, r1") \
  EACH_SIGN(X, "setp.lt", "16 p, h1, h2") EACH_SIGN(X, "setp.ge", "64 p, d1, d2") WHOLE(X, "setp.hi.u32 p, r1, r2") \
  WHOLE(X, "setp.eq.b32 q, r1, r3; setp.le.xor.s32 q|p, r1, r2, !q") \
  EACH_SIGN(X, "cvt.s32", "8 r0, r1") EACH_SIGN(X, "cvt.u64", "32 d0, r1") EACH_SIGN(X, "cvt.sat.s16", "64 h0, d1") \
  ROUNDED(X, INTEGER, SINGLE, "cvt", ".f32.s32 r0, r1") ROUNDED(X, INTEGER, SINGLE, "cvt", ".f32.u64 r0, d1") \
  ROUNDED(X, INTEGER, DOUBLE, "cvt", ".f64.s64 d0, d1") ROUNDED(X, DOUBLE, SINGLE, "cvt", ".f32.f64 r0, d1") \
  ROUNDED(X, SINGLE, HALF, "cvt", ".f16.f32 h0, r1") X(DOUBLE, HALF, "cvt.rn.f16.f64 h0, d1") \
  X(SINGLE, INTEGER, "cvt.rn.bf16.f32 h0, r1") X(HALF, SINGLE, "cvt.f32.f16 r0, h1") \
  X(SINGLE, DOUBLE, "cvt.f64.f32 d0, r1") X(SINGLE, DOUBLE, "cvt.ftz.f64.f32 d0, r1") X(SINGLE, SINGLE, "cvt.sat.f32.f32 r0, r1") \
  INTEGRAL(X, SINGLE, INTEGER, ".s32.f32 r0, r1") INTEGRAL(X, DOUBLE, DOUBLE, ".f64.f64 d0, d1") \
  X(SINGLE, INTEGER, "cvt.rzi.u64.f32 d0, r1") X(DOUBLE, INTEGER, "cvt.rzi.u32.f64 r0, d1") X(DOUBLE, INTEGER, "cvt.rzi.s64.f64 d0, d1") \
  REAL(X, "add", "r0, r1, r2", "d0, d1, d2") REAL(X, "sub", "r0, r1, r2", "d0, d1, d2") \
  REAL(X, "mul", "r0, r1, r2", "d0, d1, d2") REAL(X, "div", "r0, r1, r2", "d0, d1, d2") \
  REAL(X, "fma", "r0, r1, r2, r3", "d0, d1, d2, d3") REAL(X, "rcp", "r0, r1", "d0, d1") REAL(X, "sqrt", "r0, r1", "d0, d1") \
  X(SINGLE, SINGLE, "add.sat.f32 r0, r1, r2") X(SINGLE, SINGLE, "abs.ftz.f32 r0, r1") X(DOUBLE, DOUBLE, "neg.f64 d0, d1") \
  X(SINGLE, SINGLE, "min.f32 r0, r1, r2") X(DOUBLE, DOUBLE, "max.f64 d0, d1, d2") X(SINGLE, SINGLE, "max.NaN.f32 r0, r1, r2") \
  X(DOUBLE, DOUBLE, "copysign.f64 d0, d1, d2") \
  X(HALF, HALF, "add.rn.f16 h0, h1, h2") X(HALF, HALF, "fma.rn.f16 h0, h1, h2, h3") X(HALF, INTEGER, "mul.rn.f16x2 r0, r1, r2") \
  X(HALF, INTEGER, "fma.rn.bf16 h0, h1, h2, h3") X(HALF, INTEGER, "setp.gt.f16 p, h1, h2") \
  COMPARE(X, "eq") COMPARE(X, "ne") COMPARE(X, "lt") COMPARE(X, "ge") COMPARE(X, "neu") COMPARE(X, "leu") COMPARE(X, "gtu") \
  COMPARE(X, "num") COMPARE(X, "nan") COMPARE(X, "eq.ftz")

// The 32 lanes of a warp run these together. The last source is the same in all of them.
#define WARP(X) \
  WHOLE(X, "shfl.sync.up.b32 r0|p, r1, r3, 0, -1") WHOLE(X, "shfl.sync.down.b32 r0|p, r1, r3, 0x181f, -1") \
  WHOLE(X, "shfl.sync.bfly.b32 r0|p, r1, r3, 31, -1") WHOLE(X, "shfl.sync.idx.b32 r0|p, r1, r2, 0x101f, -1") \
  WHOLE(X, "setp.le.u32 q, r1, r3; vote.sync.ballot.b32 r0, q, -1") WHOLE(X, "setp.le.u32 q, r1, r3; vote.sync.all.pred p, q, -1") \
  WHOLE(X, "setp.lt.u32 q, r1, r3; vote.sync.any.pred p, q, -1") WHOLE(X, "setp.lt.u32 q, r1, r3; vote.sync.uni.pred p, q, -1") \
  WHOLE(X, "match.any.sync.b32 r0, r1, -1") WHOLE(X, "redux.sync.min.s32 r0, r2, -1") WHOLE(X, "redux.sync.add.u32 r0, r2, -1") \
  WHOLE(X, "bar.warp.sync -1; activemask.b32 r0") WHOLE(X, "mov.u32 r0, %%lanemask_lt") \
  WHOLE(X, "setp.le.u32 q, r1, r3; bar.red.popc.u32 r0, 1, q")

// Each thread has a cell of its own, which starts with the first source and whose end value counts too.
#define ATOMICS(X) \
  WHOLE(X, "atom.add.u64 d0, [%4], d2") WHOLE(X, "atom.min.s32 r0, [%4], r2") WHOLE(X, "atom.max.u64 d0, [%4], d2") \
  WHOLE(X, "atom.inc.u32 r0, [%4], r2") WHOLE(X, "atom.dec.u32 r0, [%4], r2") WHOLE(X, "atom.exch.b32 r0, [%4], r2") \
  WHOLE(X, "atom.cas.b32 r0, [%4], r2, r3") WHOLE(X, "red.xor.b32 [%4], r2") X(SINGLE, SINGLE, "red.add.f32 [%4], r2") \
  WHOLE(X, "ld.s8 r0, [%4]") WHOLE(X, "ld.v2.u16 {h1, h0}, [%4+4]") WHOLE(X, "st.v2.u8 [%4+2], {h2, h3}")

#define ALL(X) INSTRUCTIONS(X) WARP(X) ATOMICS(X)
#define TEXT(in, out, text) text,
#define RUN(in, out, text) \
  for (int i = 0; i < COUNT * COUNT * COUNT / 32; ++i) { \
    const int triple = i * 32 + lane; \
    uint64_t result; \
    cells[lane] = values[in][triple % COUNT]; \
    __asm__ volatile("{ .reg .b16 h<4>; .reg .b32 r<4>; .reg .b64 d<4>; .reg .pred p, q;" \
                     "mov.b64 d1, %1; mov.b64 d2, %2; mov.b64 d3, %3;" \
                     "cvt.u32.u64 r1, d1; cvt.u32.u64 r2, d2; cvt.u32.u64 r3, d3;" \
                     "cvt.u16.u64 h1, d1; cvt.u16.u64 h2, d2; cvt.u16.u64 h3, d3;" \
                     "mov.b16 h0, 0; mov.b32 r0, 0; mov.b64 d0, 0; mov.pred p, 0;" text ";" \
                     "cvt.u64.u16 d1, h0; cvt.u64.u32 d2, r0; selp.b64 d3, 0x100000000, 0, p;" \
                     "or.b64 d0, d0, d1; or.b64 d0, d0, d2; or.b64 %0, d0, d3; }" \
                     : "=l"(result) \
                     : "l"(cells[lane]), "l"(values[in][triple / COUNT % COUNT]), \
                       "l"(values[in][triple / COUNT / COUNT]), "l"(&cells[lane]) \
                     : "memory"); \
    hash = (hash ^ hash >> 29 ^ one_nan(out, result)) * 0x100000001b3 + one_nan(in, cells[lane]); \
  } \
  hashes[next++][lane] = hash; \
  hash = 0;

static const char *const texts[] = {ALL(TEXT)};
enum { TOTAL = sizeof texts / sizeof *texts };

int main(void) {
  static uint64_t hashes[TOTAL][32], cells[32];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(32) map(from : hashes, cells)
  for (int lane = 0; lane < 32; ++lane) {
    // Both passes must capture the same variables.
    hashes[0][lane] = cells[lane] = 0;
#ifdef __NVPTX__
    uint64_t hash = 0;
    int next = 0;
    ALL(RUN)
#endif
  }
  for (int number = 0; number < TOTAL; ++number) {
    uint64_t hash = 0;
    for (int lane = 0; lane < 32; ++lane)
      hash = (hash ^ hash >> 29) * 0x100000001b3 + hashes[number][lane];
    printf("%08x %s\n", (unsigned)(hash ^ hash >> 32), texts[number]);
  }
}
