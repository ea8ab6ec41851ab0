#include "patch/arguments.h"

#include "arch/patch.h"
#include "util/text.h"

#include <string.h>

static bool is_float(const phi_declared_parameter *parameter)
{
    return parameter && parameter->type == PHI_TYPE_FLOAT;
}

/* A method's signature that starts with a size or a block cannot have listed `this`. */
static bool omits_this(const phi_patch_request *request, const phi_declaration *declared)
{
    unsigned first = request->arguments[0];
    return declared->is_method && request->argument_count && first != PHI_PARAMETER_POOL &&
           first != PHI_ARGUMENT_OTHER;
}

/* Gives each argument its parameter, or NULL. A signature that is shorter than the declaration
 * and has no `float` is taken to leave the floats out. */
static void match(const phi_patch_request *request, const phi_declaration *declared,
                  const phi_declared_parameter **matches)
{
    unsigned at = omits_this(request, declared);
    bool lists_floats = at + request->argument_count >= declared->count ||
                        memchr(request->arguments, PHI_ARGUMENT_FLOAT, request->argument_count);
    for (unsigned i = 0; i < request->argument_count; i++, at++) {
        while (!lists_floats && at < declared->count && is_float(&declared->parameters[at]))
            at++;
        matches[i] = at < declared->count ? &declared->parameters[at] : NULL;
    }
}

static bool take_place(phi_code_patch *patch, unsigned which,
                       const phi_declared_parameter *declared)
{
    uint8_t bit = (uint8_t)(1 << which);
    patch->narrow |= declared->type == PHI_TYPE_INT ? bit : 0;
    patch->wide |= declared->type == PHI_TYPE_LONG ? bit & ~patch->narrow : 0;
    if (declared->place == PHI_PLACE_REGISTER && phi_argument_position(declared->value)) {
        patch->positions[which] = (uint8_t)phi_argument_position(declared->value);
        return true;
    }
    if (declared->place < PHI_PLACE_CONSTANT || patch->indirect & bit)
        return false;
    patch->positions[which] = 0;
    patch->constants[which] += declared->value;
    patch->relocated |= declared->place == PHI_PLACE_ADDRESS ? bit : 0;
    return true;
}

bool phi_arguments_place(phi_code_patch *patch, const phi_patch_request *request,
                         const phi_declaration *declared)
{
    const phi_declared_parameter *matches[PHI_ARGUMENTS_MAX];
    match(request, declared, matches);
    unsigned integers = omits_this(request, declared), floats = 0, stack_words = 0;
    bool are_known = true;
    patch->narrow = request->narrow;
    patch->indirect = request->indirect;
    patch->constants[PHI_PARAMETER_COUNT] = 1;
    for (unsigned i = 0; i < request->argument_count; i++) {
        unsigned which = request->arguments[i];
        if (which == PHI_ARGUMENT_FLOAT || is_float(matches[i])) {
            stack_words += ++floats > PHI_FLOAT_REGISTERS;
            continue;
        }
        unsigned position =
            integers < PHI_ARGUMENT_REGISTERS ? ++integers : PHI_ARGUMENT_REGISTERS + ++stack_words;
        if (which >= PHI_PARAMETERS)
            continue;

        /* A pool may be a number, and a reset of pool 0 would free all. */
        patch->constants[which] = which == PHI_PARAMETER_POOL;
        patch->positions[which] = (uint8_t)position;
        are_known &= matches[i] && take_place(patch, which, matches[i]);
    }

    patch->proven_stack_bytes = stack_words * (uint32_t)sizeof(uint64_t);
    if (declared->struct_bytes)
        patch->stack_bytes =
            (uint32_t)(declared->struct_bytes + declared->count * sizeof(uint64_t));
    return are_known;
}

static const char *misfit(unsigned which, enum phi_declared_type type)
{
    bool is_amount = which == PHI_PARAMETER_SIZE || which == PHI_PARAMETER_COUNT;
    if (type == PHI_TYPE_FLOAT)
        return "a floating-point number";
    if (is_amount)
        return type == PHI_TYPE_POINTER ? "a pointer" : NULL;
    return which != PHI_PARAMETER_POOL && type == PHI_TYPE_INT ? "too small for a pointer" : NULL;
}

char *phi_arguments_doubt(const phi_patch_request *request, const phi_declaration *declared)
{
    static const char *const words[PHI_PARAMETERS] = {"size", "count", "ptr", "pool", "out"};
    const phi_declared_parameter *matches[PHI_ARGUMENTS_MAX], *size = NULL;
    match(request, declared, matches);
    for (unsigned i = 0; i < declared->count && request->role <= PHI_PATCH_REALLOC; i++)
        if (strcasecmp(declared->parameters[i].name, "size") == 0)
            size = &declared->parameters[i];
    const char *chosen = "";
    for (unsigned i = 0; i < request->argument_count; i++) {
        unsigned which = request->arguments[i];
        if (which >= PHI_PARAMETERS || !matches[i])
            continue;
        if (misfit(which, matches[i]->type))
            return phi_format("its %s is the parameter `%s`, which is %s", words[which],
                              matches[i]->name, misfit(which, matches[i]->type));
        size = matches[i] == size && which <= PHI_PARAMETER_COUNT ? NULL : size;
        chosen = which == PHI_PARAMETER_SIZE ? matches[i]->name : chosen;
    }
    return size && *chosen
               ? phi_format("its size is the parameter `%s`, though another is called `%s`", chosen,
                            size->name)
               : NULL;
}
