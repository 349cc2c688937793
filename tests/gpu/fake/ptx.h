/* An interpreter of as much PTX as a copying kernel needs: one 64-bit parameter, integers, global
 * memory and branches. Anything else, and any misaligned access, aborts. No lock is needed. */
#ifndef FAKE_CUDA_PTX_H
#define FAKE_CUDA_PTX_H

#include "model.h"

enum { MOST_INSTRUCTIONS = 256, MOST_NAMES = 96, MOST_OPERANDS = 5, NAME_BYTES = 24 };

/* The names that every program starts with. The first is a register that holds 0. */
enum { NAME_ZERO, NAME_THREAD, NAME_BLOCK };

// clang-format off
#define OPCODES(X)                                                                                 \
    X(MOV, "mov") X(CVT, "cvt") X(ADD, "add") X(SUB, "sub") X(NEG, "neg") X(MUL, "mul.lo")         \
    X(MUL_WIDE, "mul.wide") X(AND, "and") X(OR, "or") X(XOR, "xor") X(MIN, "min") X(SELP, "selp")  \
    X(EQ, "setp.eq") X(NE, "setp.ne") X(LT, "setp.lt") X(LE, "setp.le") X(GT, "setp.gt")           \
    X(GE, "setp.ge") X(PARAM, "ld.param") X(LOAD, "ld.global") X(STORE, "st.global")               \
    X(BRANCH, "bra") X(RETURN, "ret")
// clang-format on

#define OPCODE_ENUMERATOR(name, text) OP_##name,
enum opcode { OPCODES(OPCODE_ENUMERATOR) };

/* A register or a label, plus a constant. */
struct operand {
    unsigned name;
    uint64_t constant;
};

struct instruction {
    enum opcode opcode;
    unsigned bits, lanes; /* Of the last type that it names. */
    unsigned guard;       /* NAME_ZERO for none. */
    bool guard_negated;
    struct operand operands[MOST_OPERANDS]; /* With each lane of a vector as one. */
};

struct program {
    size_t count;
    struct instruction instructions[MOST_INSTRUCTIONS];
    char names[MOST_NAMES][NAME_BYTES];
    size_t labels[MOST_NAMES]; /* By name, one more than an instruction's index. */
};

/* Of the one entry in @p text. The caller frees it. */
struct program *ptx_parse(const char *text);
void ptx_run_thread(const struct program *program, CUcontext context, uint64_t parameter,
                    unsigned block, unsigned thread);

#endif
