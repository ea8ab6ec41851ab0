#include "malloc/inbox.h"

#include "alloc/tlsf.h"
#include "malloc/system.h"

enum { TAKES_PER_COUNT = 16 };

size_t phi_batch_bytes(const phi_link *batch, size_t class)
{
    return class ? batch->count * phi_class_bytes(class) : phi_tlsf_usable_size(batch);
}

size_t phi_inbox_post(phi_inbox *inbox, phi_link *batch, size_t class, unsigned count)
{
    PHI_ASSERT(count <= phi_batch_of(class));
    batch->count = count;
    size_t bytes = phi_batch_bytes(batch, class);
    size_t waiting = atomic_fetch_add(&inbox->bytes, bytes) + bytes;
    phi_link *top = atomic_load_explicit(&inbox->posted[class], memory_order_relaxed);
    if (PHI_UNLIKELY(top == batch))
        phi_system_abort("double free", batch);
    do
        batch->next_batch = (uintptr_t)top;
    while (!atomic_compare_exchange_weak(&inbox->posted[class], &top, batch));
    return waiting;
}

static void count_taken(phi_inbox *inbox)
{
    if (inbox->taken_bytes)
        inbox->bytes -= inbox->taken_bytes;
    inbox->taken_bytes = 0;
}

phi_link *phi_inbox_take(phi_inbox *inbox, size_t class)
{
    phi_link *batch = inbox->fetched[class];
    if (!batch)
        batch = atomic_exchange(&inbox->posted[class], NULL);
    inbox->fetched[class] = (phi_link *)(uintptr_t)batch->next_batch;
    __builtin_prefetch(inbox->fetched[class], 1);
    inbox->taken_bytes += phi_batch_bytes(batch, class);
    if (++inbox->takes % TAKES_PER_COUNT == 0)
        count_taken(inbox);
    return batch;
}

phi_link *phi_inbox_take_any(phi_inbox *inbox, size_t *class)
{
    for (int i = 0; i < PHI_CLASSES && phi_inbox_bytes(inbox) > inbox->taken_bytes; i++) {
        *class = inbox->next_class;
        phi_link *batch = phi_inbox_has(inbox, *class) ? phi_inbox_take(inbox, *class) : NULL;
        if (!inbox->fetched[*class])
            inbox->next_class = (uint16_t)((*class + 1) % PHI_CLASSES);
        if (batch)
            return batch;
    }
    count_taken(inbox);
    return NULL;
}
