#include "infer/program.h"

#include "symbols/eh_frame.h"
#include "util/sort.h"

#include <string.h>

/* Smaller numbers are flags, and larger ones the constants of OpenGL and the like. */
enum { LINE_MIN = 3, LINE_MAX_USUAL = 30000 };

enum { CACHED_TARGETS = 1 << 13 };

/* An entry of .eh_frame. The compiler writes them in the order in which it compiles, whatever
 * section the code goes to, and the linker keeps that order. */
typedef struct {
    uint64_t start, size;
    size_t first_reference, end_reference;
    const void *common; /* its CIE */
    uint32_t object;
    bool is_cold, is_displaced;
} piece;

typedef struct {
    phi_program *program;
    phi_code_reader *code;
    PHI_VECTOR(piece) pieces;
    uint64_t bytes_left;  /* a damaged table may cover the same code again and again */
    uint16_t numbers;     /* since the last branch */
    bool has_line;        /* among them */
    phi_map_entry *stubs; /* a cache: the target of a call, and where it leads */
} reader;

static void add_piece(void *context, const phi_frame_entry *entry)
{
    reader *from = context;
    uint64_t size = entry->end - entry->start;
    if (size > from->bytes_left ||
        phi_elf_image_bytes(&from->program->image, entry->start, size).size != size)
        return;
    from->bytes_left -= size;
    *PHI_PUSH(&from->pieces) =
        (piece){.start = entry->start, .size = size, .common = entry->initial};
}

static uint64_t through_stub(reader *from, uint64_t target)
{
    phi_map_entry *known = &from->stubs[phi_hash(target) % CACHED_TARGETS];
    if (known->key != target) {
        const phi_elf_image *image = &from->program->image;
        uint64_t slot = phi_code_stub_slot(from->code, phi_elf_image_bytes(image, target, 64));
        uint64_t pointer = slot ? phi_elf_image_word(image, slot) : 0;
        *known = (phi_map_entry){target, pointer ? pointer : target};
    }
    return known->value;
}

/* Until the functions are numbered, the target of a call is an address. */
static void add_reference(reader *from, const phi_operand *operand)
{
    const phi_elf_image *image = &from->program->image;
    enum phi_operand_use use = operand->use;
    phi_reference made = {operand->target,    (uint32_t)operand->address,
                          PHI_REFERS_TO_DATA, use == PHI_USE_JUMP || use == PHI_USE_JUMP_THROUGH,
                          from->has_line,     from->numbers};
    if (use == PHI_USE_NUMBER &&
        !(image->is_fixed && phi_elf_image_bytes(image, made.target, 1).size)) {
        from->numbers += (uint16_t)phi_hash(operand->target);
        from->has_line |= operand->target >= LINE_MIN && operand->target <= LINE_MAX_USUAL;
        return;
    }
    if (use == PHI_USE_LOAD || use == PHI_USE_CALL_THROUGH || use == PHI_USE_JUMP_THROUGH)
        made.target = phi_elf_image_word(image, made.target);
    else if (use == PHI_USE_CALL || use == PHI_USE_JUMP)
        made.target = through_stub(from, made.target);

    if (use == PHI_USE_CALL_UNKNOWN) {
        made.kind = PHI_REFERS_TO_UNKNOWN;
    } else if (use == PHI_USE_CALL || use == PHI_USE_CALL_THROUGH || made.is_jump) {
        made.kind = made.target & PHI_IMPORTED ? PHI_REFERS_TO_IMPORT : PHI_REFERS_TO_FUNCTION;
        made.target &= ~PHI_IMPORTED;
    }
    if (made.target || made.kind != PHI_REFERS_TO_DATA)
        *PHI_PUSH(&from->program->references) = made;
}

static void read_references(reader *from, piece *part)
{
    phi_machine_code code = phi_elf_image_bytes(&from->program->image, part->start, part->size);
    part->first_reference = from->program->references.count;
    for (phi_operand operand; phi_code_next_operand(from->code, &code, &operand);) {
        if (operand.use != PHI_USE_JUMP || operand.target - part->start >= part->size)
            add_reference(from, &operand);
        if (operand.use >= PHI_USE_CALL)
            from->numbers = from->has_line = 0;
    }
    part->end_reference = from->program->references.count;
}

/* A cold part is described right after its function, lies elsewhere, and is only jumped to. */
static void find_cold_parts(reader *from)
{
    enum { ALIGNMENT_MAX = 64 };
    const phi_reference *references = from->program->references.items;
    phi_map candidates = {0};
    for (size_t i = 1; i < from->pieces.count; i++) {
        piece *part = &from->pieces.items[i], *before = part - 1;
        if (part->start - (before->start + before->size) < ALIGNMENT_MAX)
            continue;
        for (size_t j = before->first_reference; j < before->end_reference; j++)
            part->is_cold |=
                references[j].is_jump && references[j].target - part->start < part->size;
        part->is_cold &= !before->is_cold;
        if (part->is_cold)
            *phi_map_put(&candidates, part->start) = i;
    }
    for (size_t i = 0; from->pieces.count && i < from->program->references.count; i++) {
        const uint64_t *called =
            references[i].kind == PHI_REFERS_TO_FUNCTION && !references[i].is_jump
                ? phi_map_find(&candidates, references[i].target)
                : NULL;
        if (called)
            from->pieces.items[*called].is_cold = false;
    }
    phi_map_fini(&candidates);
}

/* A piece, under the key of the series of entries whose order is that of compilation. */
typedef struct {
    uint64_t series;
    piece *part;
} ranked_piece;

/* Templates and inline functions have sections of their own, which the linker puts after the
 * plain code of their object. So they lie after some function that was compiled later, and all
 * that they overtake on the way is of the same object. */
static void compare_orders(const ranked_piece *first, const ranked_piece *end, uint64_t plain_code,
                           uint32_t *objects)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (const ranked_piece *at = end; at != first;) {
        piece *part = (--at)->part;
        part->is_displaced = part->start > lowest || part->start < plain_code || part->is_cold;
        if (!part->is_displaced)
            lowest = part->start;
    }
    uint64_t overtaker = 0;          /* the highest start before the last plain function */
    uint64_t templates = UINT64_MAX; /* where those of this object start */
    for (const ranked_piece *at = first; at != end; at++) {
        piece *part = at->part;
        part->is_displaced |= part->start > templates && part->start < overtaker;
        if (!part->is_displaced) {
            *objects += part->start > overtaker;
            part->object = *objects;
            overtaker = highest;
            templates = part->start > templates ? UINT64_MAX : templates;
        } else if (part->start >= plain_code && !part->is_cold) {
            highest = PHI_MAX(highest, part->start);
            templates = PHI_MIN(templates, part->start);
        }
    }
}

static bool is_from_clang(const phi_elf_file *file)
{
    const Elf_Data *comment = phi_elf_contents(file->elf, ".comment");
    return comment && comment->d_buf && memmem(comment->d_buf, comment->d_size, "clang", 5);
}

/* clang sorts an object's entries by their few CIEs, and lld all of them. They keep the order only
 * within each. */
static void find_objects(reader *from, bool is_sorted)
{
    enum { SORTED_CHANGES_MAX = 3 };
    piece *all = from->pieces.items;
    size_t count = from->pieces.count, changes = 0;
    for (size_t i = 1; i < count; i++)
        changes += all[i].common != all[i - 1].common;
    is_sorted |= changes <= SORTED_CHANGES_MAX;
    PHI_AUTO ranked_piece *ranked = phi_zalloc(count + 1, sizeof *ranked);
    for (size_t i = 0; i < count; i++)
        ranked[i] = (ranked_piece){is_sorted ? (uintptr_t)all[i].common : 0, &all[i]};
    phi_sort_stably(ranked, count, sizeof *ranked);
    uint32_t objects = 0;
    for (size_t first = 0, end = 1; end <= count; end++) {
        if (end < count && ranked[end].series == ranked[first].series)
            continue;
        compare_orders(ranked + first, ranked + end, from->program->image.plain_code, &objects);
        first = end;
    }
}

static void make_functions(reader *from)
{
    phi_program *program = from->program;
    for (size_t i = 0; i < from->pieces.count; i++) {
        const piece *part = &from->pieces.items[i];
        if (!part->is_cold)
            *PHI_PUSH(&program->functions) =
                (phi_function){.start = part->start,
                               .size = part->size,
                               .object = part->object,
                               .is_displaced = part->is_displaced,
                               .references = program->references.items + part->first_reference};
        phi_function *whole = &program->functions.items[program->functions.count - 1];
        whole->references_end = program->references.items + part->end_reference;
        phi_ranges_add(&program->parts, part->start, part->start + part->size, whole->start);
    }
    phi_sort_by_key(program->functions.items, program->functions.count, sizeof(phi_function));
    for (size_t i = 0; i < program->functions.count; i++)
        *phi_map_put(&program->starts, program->functions.items[i].start) = i;
    for (size_t i = 0; i < program->parts.count; i++)
        program->parts.items[i].value =
            *phi_map_put(&program->starts, program->parts.items[i].value);
    phi_ranges_seal(&program->parts);
}

static void link_calls(phi_program *program)
{
    PHI_AUTO const phi_function **last_caller =
        phi_zalloc(program->functions.count + 1, sizeof *last_caller);
    PHI_EACH_FUNCTION (function, program) {
        PHI_EACH_REFERENCE (reference, function) {
            phi_reference *call = (phi_reference *)reference;
            phi_function *pointee = call->kind == PHI_REFERS_TO_DATA && call->target
                                        ? phi_program_function_at(program, call->target)
                                        : NULL;
            if (pointee)
                pointee->is_callback = true;
            if (call->kind != PHI_REFERS_TO_FUNCTION)
                continue;
            const uint64_t *index = phi_map_find(&program->starts, call->target);
            if (!index) {
                /* A jump between its hot and cold parts is no call. */
                *call = (phi_reference){0,
                                        call->address,
                                        call->is_jump ? PHI_REFERS_TO_DATA : PHI_REFERS_TO_UNKNOWN,
                                        false,
                                        call->has_line,
                                        0};
                continue;
            }
            call->target = *index;
            phi_function *callee = &program->functions.items[*index];
            callee->callers += last_caller[*index] != function && callee != function;
            callee->is_public |= function->object && function->object != callee->object;
            last_caller[*index] = function;
        }
    }
    PHI_EACH_FUNCTION (function, program)
        function->is_callback |= !function->callers;
}

void phi_program_read(phi_program *program, const phi_elf_file *file)
{
    *program = (phi_program){0};
    phi_strings_intern(&program->names, "");
    phi_elf_image_read(&program->image, file);
    reader from = {.program = program,
                   .code = phi_code_reader_new(program->image.machine),
                   .stubs = phi_zalloc(CACHED_TARGETS, sizeof *from.stubs),
                   .bytes_left = program->image.size};
    if (from.code)
        phi_eh_frame_visit(file->elf, add_piece, &from);
    PHI_RESERVE(&program->references, 1);
    PHI_RESERVE(&program->functions, 1);
    for (size_t i = 0; i < from.pieces.count; i++)
        read_references(&from, &from.pieces.items[i]);
    find_cold_parts(&from);
    find_objects(&from, is_from_clang(file));
    make_functions(&from);
    link_calls(program);
    free(from.stubs);
    free(from.pieces.items);
    free(from.code);
}

void phi_program_fini(phi_program *program)
{
    phi_elf_image_fini(&program->image);
    free(program->functions.items);
    free(program->parts.items);
    phi_map_fini(&program->starts);
    free(program->references.items);
    phi_strings_fini(&program->names);
}

phi_function *phi_program_function_at(phi_program *program, uint64_t address)
{
    const uint64_t *index = phi_map_find(&program->starts, address);
    return index ? &program->functions.items[*index] : NULL;
}

const phi_reference *phi_function_reference_at(const phi_function *function, uint64_t address)
{
    PHI_EACH_REFERENCE (reference, function)
        if (reference->address == (uint32_t)address)
            return reference;
    return NULL;
}

static uint64_t word_at(const void *image, uint64_t address)
{
    return phi_elf_image_word(image, address);
}

void phi_program_follow(const phi_program *program, const phi_function *function, uint64_t size,
                        phi_flow_visitor visitor)
{
    visitor.memory = &program->image;
    visitor.word_at = word_at;
    phi_flow_follow(
        phi_elf_image_bytes(&program->image, function->start, PHI_MIN(size, function->size)),
        &visitor);
}
