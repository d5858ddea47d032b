// The bodies of the functions that live.go and sieve.go register.

#include <stdint.h>

#define TARN_BLOCK_ROWS 4096

void tarnLive(void *info, void *input, void *output);
void tarnSift(void *info, void *input, void *output);
