#include "live.h"

uint64_t duckdb_data_chunk_get_size(void *chunk);
void *duckdb_data_chunk_get_vector(void *chunk, uint64_t column);
void *duckdb_vector_get_data(void *vector);
void *duckdb_scalar_function_get_extra_info(void *info);

typedef const uint64_t *bitmap;

static const void *argument(void *chunk, uint64_t at) {
	return duckdb_vector_get_data(duckdb_data_chunk_get_vector(chunk, at));
}

static int8_t isClear(bitmap bits, uint64_t row) { return !(bits[row >> 6] >> (row & 63) & 1); }

void tarnLive(void *info, void *input, void *output) {
	uint64_t count = duckdb_data_chunk_get_size(input);
	const uint64_t *files = argument(input, 0), *rows = argument(input, 1);
	int8_t *restrict live = duckdb_vector_get_data(output);
	for (uint64_t i = 0; i < count; i++) {
		bitmap deleted = *(const bitmap *)(files[i] * sizeof deleted);
		live[i] = !deleted || isClear(deleted, rows[i]);
	}
}

void tarnSift(void *info, void *input, void *output) {
	uint64_t count = duckdb_data_chunk_get_size(input);
	const bitmap *blocks = *(const bitmap *const *)duckdb_scalar_function_get_extra_info(info);
	const uint32_t *places = argument(input, 0);
	int8_t *restrict live = duckdb_vector_get_data(output);
	for (uint64_t i = 0; i < count; i++) {
		live[i] = isClear(blocks[places[i] / TARN_BLOCK_ROWS], places[i] % TARN_BLOCK_ROWS);
	}
}
