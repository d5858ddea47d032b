#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

bool tarnCountAllocations(void *database);
void tarnRaiseCeiling(int64_t bytes);
bool tarnCopyText(void *vector, uint64_t row, const char *text, uint64_t length);

#ifdef __cplusplus
}
#endif
