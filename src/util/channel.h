/* Hands buffers from one thread to another, in order, at gigabytes a second.
 *
 *     writer: phi_channel_send(channel, fill(phi_channel_reserve(channel)), is_last);
 *     reader: while ((bytes = phi_channel_receive(channel, &count))) ... */
#ifndef PHI_UTIL_CHANNEL_H
#define PHI_UTIL_CHANNEL_H

#include <stdbool.h>
#include <stddef.h>

enum { PHI_CHANNEL_BYTES = 128 << 10 }; /* in a buffer */

typedef struct phi_channel phi_channel;

phi_channel *phi_channel_open(void);
void phi_channel_close(phi_channel *channel);

/* Waits for a buffer to fill. What is sent may arrive at another address. */
char *phi_channel_reserve(phi_channel *channel);
void phi_channel_send(phi_channel *channel, size_t bytes, bool is_last);

/* Waits for the next buffer, which lasts until the next call; NULL after the last. */
char *phi_channel_receive(phi_channel *channel, size_t *bytes);

#endif
