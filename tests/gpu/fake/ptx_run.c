#include "ptx.h"

enum { MOST_STEPS = 1 << 24 };

struct thread {
    const struct program *program;
    CUcontext context;
    uint64_t registers[MOST_NAMES];
    bool is_set[MOST_NAMES];
};

static uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((UINT64_C(1) << bits) - 1) : value;
}

static uint64_t get(const struct thread *thread, const struct operand *operand)
{
    if (!thread->is_set[operand->name])
        misuse("the PTX reads %s before it is set", thread->program->names[operand->name]);
    return thread->registers[operand->name] + operand->constant;
}

static void set(struct thread *thread, unsigned name, uint64_t value)
{
    thread->registers[name] = value;
    thread->is_set[name] = true;
}

static void access_memory(struct thread *thread, const struct instruction *instruction)
{
    bool stores = instruction->opcode == OP_STORE;
    const struct operand *lanes = &instruction->operands[stores];
    uint64_t address = get(thread, &instruction->operands[stores ? 0 : instruction->lanes]);
    uint64_t lane_bytes = instruction->bits / 8;
    uint64_t width = lane_bytes * instruction->lanes, available = width;
    char *bytes = gpu_view(thread->context, BY_KERNEL, stores, address, &available);
    if (available != width || address % width != 0)
        misuse("the %" PRIu64 " bytes at %#" PRIx64 " are misaligned, or run past the end", width,
               address);
    for (unsigned i = 0; i < instruction->lanes; i++, bytes += lane_bytes) {
        uint64_t value = stores ? get(thread, &lanes[i]) : 0;
        if (stores) {
            memcpy(bytes, &value, lane_bytes);
        } else {
            memcpy(&value, bytes, lane_bytes);
            set(thread, lanes[i].name, value);
        }
    }
}

static uint64_t compute(const struct thread *thread, const struct instruction *instruction)
{
    unsigned bits = instruction->bits;
    uint64_t a = low_bits(get(thread, &instruction->operands[1]), bits);
    uint64_t b = low_bits(get(thread, &instruction->operands[2]), bits);
    // clang-format off
    switch (instruction->opcode) {
    case OP_ADD: return low_bits(a + b, bits);
    case OP_SUB: return low_bits(a - b, bits);
    case OP_NEG: return low_bits(-a, bits);
    case OP_MUL: return low_bits(a * b, bits);
    case OP_MUL_WIDE: return a * b;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_MIN: return a < b ? a : b;
    case OP_SELP: return get(thread, &instruction->operands[3]) ? a : b;
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return a < b;
    case OP_LE: return a <= b;
    case OP_GT: return a > b;
    case OP_GE: return a >= b;
    default: return a; /* A move, or a conversion that widens. */
    }
    // clang-format on
}

static bool is_skipped(const struct thread *thread, const struct instruction *instruction)
{
    return instruction->guard != NAME_ZERO &&
           (get(thread, &(struct operand){instruction->guard, 0}) != 0) ==
               instruction->guard_negated;
}

void ptx_run_thread(const struct program *program, CUcontext context, uint64_t parameter,
                    unsigned block, unsigned thread)
{
    struct thread self = {.program = program, .context = context};
    set(&self, NAME_ZERO, 0);
    set(&self, NAME_THREAD, thread);
    set(&self, NAME_BLOCK, block);
    for (size_t next = 0, steps = 0; next < program->count && steps < MOST_STEPS; steps++) {
        const struct instruction *instruction = &program->instructions[next++];
        unsigned first = instruction->operands[0].name;
        if (is_skipped(&self, instruction))
            continue;
        if (instruction->opcode == OP_RETURN)
            return;
        if (instruction->opcode == OP_BRANCH)
            next = program->labels[first] - 1;
        else if (instruction->opcode == OP_LOAD || instruction->opcode == OP_STORE)
            access_memory(&self, instruction);
        else
            set(&self, first,
                instruction->opcode == OP_PARAM ? parameter : compute(&self, instruction));
    }
    misuse("a thread of the kernel does not return");
}
