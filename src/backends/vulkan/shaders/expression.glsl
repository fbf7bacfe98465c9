// Element-wise expressions, whose instructions are specialisation constants. The driver unrolls `evaluate`
// and folds each `switch`, which leaves the straight-line code of that one expression. Mesa unrolls only a
// loop that has none inside, so no float32 operation may have a loop of unknown length.
#include "numbers.glsl"

// These mirror `Op`.
const int kIdentity = 0, kAbs = 1, kNeg = 2, kSign = 3, kFloor = 4, kCeil = 5, kRound = 6, kTrunc = 7,
          kNanToZero = 8, kSqrt = 9, kExp = 10, kLog = 11, kSigmoid = 12, kTanh = 13, kErf = 14,
          kSoftplus = 15, kSin = 16, kCos = 17, kGelu = 18, kSilu = 19, kMish = 20, kAdd = 21, kSub = 22,
          kMul = 23, kDiv = 24, kMin = 25, kMax = 26, kPow = 27, kPRelu = 28, kRemainder = 29, kEqual = 30,
          kLess = 31, kLessEqual = 32, kBitAnd = 33, kBitOr = 34, kBitXor = 35, kSelect = 36;

#ifdef INTEGERS
Value select(bvec4 condition, Value if_true, Value if_false) { return mix(if_false, if_true, condition); }

/// Applies `kDiv`, `kRemainder` or `kPow`, which are defined for every argument.
Number apply_to_integers(int op, Number a, Number b) {
  if (op == kPow) {
    if (b < 0 && a != 1 && a + 1 != 0) return Number(0);
    Number product = Number(1);
    for (uint64_t bits = uint64_t(b); bits != 0; bits >>= 1, a *= a)
      product *= (bits & 1ul) != 0 ? a : Number(1);
    return product;
  }
  if (b == 0) return Number(0);
  const Number magnitude = Number(uint64_t(a < 0 ? -a : a) / uint64_t(b < 0 ? -b : b));
  const Number quotient = (a < 0) != (b < 0) ? -magnitude : magnitude;
  return op == kDiv ? quotient : a - quotient * b;
}
#else
#include "math.glsl"
#endif

Value apply(int op, Value a, Value b, Value c) {
  const Value zero = Value(0);
  switch (op) {
    case kNeg: return -a;
    case kSign: return select(greaterThan(a, zero), Value(1), select(lessThan(a, zero), -Value(1), a));
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kMin: return min(a, b);
    case kMax: return max(a, b);
    case kPRelu: return select(lessThan(a, zero), a * b, a);
    case kEqual: return Value(equal(a, b));
    case kLess: return Value(lessThan(a, b));
    case kLessEqual: return Value(lessThanEqual(a, b));
    case kSelect: return select(equal(a, zero), c, b);
#ifdef INTEGERS
    case kAbs: return select(lessThan(a, zero), -a, a);
    case kBitAnd: return a & b;
    case kBitOr: return a | b;
    case kBitXor: return a ^ b;
    case kDiv:
    case kRemainder:
    case kPow:
      [[unroll]] for (int i = 0; i < 4; ++i)
        a[i] = apply_to_integers(op, a[i], b[i]);
      return a;
#else
    case kAbs: return abs(a);
    case kFloor: return floor(a);
    case kCeil: return ceil(a);
    case kRound: return roundEven(a);
    case kTrunc: return trunc(a);
    case kNanToZero: return select(isnan(a), zero, a);
    case kSqrt: return select(lessThan(a, zero), Value(NOT_A_NUMBER), sqrt(a));
    case kExp: return exponential(a);
    case kLog: return logarithm(a);
    case kSigmoid: return sigmoid(a);
    case kTanh: return hyperbolic_tangent(a);
    case kErf: return with_sign_of(positive_erf(abs(a)), a);
    case kSoftplus: return max(a, zero) + log_one_plus(exponential(-abs(a)));
    case kSin: return sine(a, 0);
    case kCos: return sine(a, 0.5);
    case kGelu: return gelu(a);
    case kSilu: return a * sigmoid(a);
    case kMish: return mish(a);
    case kDiv: return divide(a, b);
    case kPow: return power(a, b);
    case kRemainder: return truncated_remainder(a, b);
#endif
    default: return a;
  }
}

CONSTANT(100, kInputCount);
CONSTANT(101, kNumberCount);
CONSTANT(102, kInstructionCount);

// An instruction holds its operation in the lowest byte, and the slot of an argument in each other byte.
FOUR_CONSTANTS(104, kCode);
FOUR_CONSTANTS(108, kCodeB);
FOUR_CONSTANTS(112, kCodeC);
FOUR_CONSTANTS(116, kCodeD);
FOUR_CONSTANTS(120, kCodeE);
FOUR_CONSTANTS(124, kCodeF);
FOUR_CONSTANTS(128, kCodeG);
FOUR_CONSTANTS(132, kCodeH);
int instructions[kMaxInstructions] = int[](FOUR(kCode), FOUR(kCodeB), FOUR(kCodeC), FOUR(kCodeD),
                                           FOUR(kCodeE), FOUR(kCodeF), FOUR(kCodeG), FOUR(kCodeH));

FOUR_CONSTANTS(136, kAccess);
FOUR_CONSTANTS(140, kAccessB);
FOUR_CONSTANTS(144, kAccessC);
/// The access code of each input.
int input_access[kMaxInputs] = int[](FOUR(kAccess), FOUR(kAccessB), FOUR(kAccessC));

/// The inputs, then the literals, then the result of each instruction. The caller fills in the first two.
Value slots[kInputCount + kNumberCount + kInstructionCount];

/// An MLP's hidden layer has the instructions before this one.
layout(constant_id = 103) const int kFirstInstruction = 0;

Value run_instruction(int i) {
  const int code = instructions[i];
  return slots[kInputCount + kNumberCount + i] =
             apply(code & 255, slots[(code >> 8) & 255], slots[(code >> 16) & 255], slots[code >> 24]);
}

// NVIDIA's compiler unrolls these loops only in this plain form, and not with many more than 20 trips. One
// that it leaves runs as an interpreter, several times as slowly.

const int kMaxTrips = kMaxInstructions / 2;
const int kSecondLoop =
    kInstructionCount - kFirstInstruction > kMaxTrips ? kFirstInstruction + kMaxTrips : kInstructionCount;
const int kSecondHiddenLoop = kFirstInstruction > kMaxTrips ? kMaxTrips : kFirstInstruction;

Value evaluate() {
  Value result = slots[0];
  [[unroll]] for (int i = kFirstInstruction; i < kSecondLoop; ++i)
    result = run_instruction(i);
  [[unroll]] for (int i = kSecondLoop; i < kInstructionCount; ++i)
    result = run_instruction(i);
  return result;
}

Value evaluate_hidden() {
  Value result = slots[0];
  [[unroll]] for (int i = 0; i < kSecondHiddenLoop; ++i)
    result = run_instruction(i);
  [[unroll]] for (int i = kSecondHiddenLoop; i < kFirstInstruction; ++i)
    result = run_instruction(i);
  return result;
}
