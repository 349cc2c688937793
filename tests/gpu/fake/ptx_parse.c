#include <ctype.h>
#include <stdio.h>

#include "ptx.h"

#define SPACE " \t\n"

#define OPCODE_TEXT(name, text) text,
static const char *const opcode_texts[] = {OPCODES(OPCODE_TEXT)};

static unsigned name_index(struct program *program, const char *name)
{
    for (unsigned i = 0; i < MOST_NAMES; i++) {
        if (program->names[i][0] == '\0')
            snprintf(program->names[i], NAME_BYTES, "%s", name);
        if (strcmp(program->names[i], name) == 0)
            return i;
    }
    misuse("the PTX has too many names, or too long a one: %s", name);
}

/* Such as ".v4.u32". Signed types are refused wherever the sign matters. */
static void parse_types(struct instruction *instruction, char *types)
{
    char *rest = NULL;
    for (char *type = strtok_r(types, ".", &rest); type; type = strtok_r(NULL, ".", &rest)) {
        unsigned number = (unsigned)strtoul(type + 1, NULL, 10);
        if (number == 0 || strchr(instruction->opcode == OP_NEG ? "s" : "ubv", *type) == NULL)
            misuse("the double does not know the PTX modifier .%s", type);
        *(*type == 'v' ? &instruction->lanes : &instruction->bits) = number;
    }
}

static void parse_opcode(struct instruction *instruction, char *word)
{
    for (size_t i = 0; i < sizeof(opcode_texts) / sizeof(*opcode_texts); i++) {
        size_t length = strlen(opcode_texts[i]);
        if (strncmp(word, opcode_texts[i], length) == 0 && strchr(".", word[length]) != NULL) {
            instruction->opcode = (enum opcode)i;
            parse_types(instruction, word + length);
            return;
        }
    }
    misuse("the double does not know the PTX instruction %s", word);
}

static struct operand parse_operand(struct program *program, char *word)
{
    if (isdigit((unsigned char)*word))
        return (struct operand){NAME_ZERO, strtoull(word, NULL, 0)};
    const char *name = strsep(&word, "+");
    return (struct operand){name_index(program, name), word ? strtoull(word, NULL, 0) : 0};
}

static void parse_statement(struct program *program, char *statement)
{
    char *rest = NULL;
    char *word = strtok_r(statement, SPACE, &rest);
    for (; word != NULL && strchr(word, ':') != NULL; word = strtok_r(NULL, SPACE, &rest))
        program->labels[name_index(program, strsep(&word, ":"))] = program->count + 1;
    if (word == NULL || *word == '}' || strcmp(word, ".reg") == 0)
        return;
    if (program->count == MOST_INSTRUCTIONS)
        misuse("the PTX is too long");
    struct instruction *instruction = &program->instructions[program->count++];
    *instruction = (struct instruction){.bits = 64, .lanes = 1};
    if (*word == '@') {
        instruction->guard_negated = word[1] == '!';
        instruction->guard = name_index(program, word + 1 + instruction->guard_negated);
        word = strtok_r(NULL, SPACE, &rest);
    }
    parse_opcode(instruction, word != NULL ? word : statement);
    for (size_t i = 0; i < MOST_OPERANDS && (word = strtok_r(NULL, SPACE ",[]{}", &rest)); i++)
        instruction->operands[i] = parse_operand(program, word);
}

struct program *ptx_parse(const char *text)
{
    struct program *program = allocate(sizeof(*program));
    name_index(program, "0");
    name_index(program, "%tid.x");
    name_index(program, "%ctaid.x");
    char *copy = memcpy(allocate(strlen(text) + 1), text, strlen(text));
    for (char *comment = copy; (comment = strstr(comment, "//")) != NULL;)
        memset(comment, ' ', strcspn(comment, "\n"));
    char *body = strchr(copy, '{');
    for (char *rest = body != NULL ? body + 1 : NULL; rest != NULL;)
        parse_statement(program, strsep(&rest, ";"));
    free(copy);
    return program;
}
