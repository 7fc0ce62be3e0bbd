#ifndef TILESAT_COOP_TYPES
#define TILESAT_COOP_TYPES
#include <stdint.h>

#ifdef __GNUC__
#define TILESAT_MAYBE_UNUSED __attribute__((unused))
#else
#define TILESAT_MAYBE_UNUSED
#endif

enum { TILESAT_COOP_MEMBERS = 64, TILESAT_COOP_PORTS = 3 };
enum { TILESAT_COOP_COOPERATIVE = 0, TILESAT_COOP_SPLIT = 1, TILESAT_COOP_INDEPENDENT = 2 };

typedef struct { uint16_t x, y; } tilesat_coop_core;
// Look up the driver's endpoint by bank and port. x and y are on NoC 0, and are not its coord.
typedef struct { uint16_t bank, port, x, y; } tilesat_coop_endpoint;
typedef struct { uint32_t tile_bytes; } tilesat_coop_operand;
typedef struct { tilesat_coop_endpoint endpoint; uint64_t offset; } tilesat_coop_shard;

// Members take these endpoints in turn. With a port_count of 0, the operand's shards apply.
typedef struct {
    uint16_t bank, port_count;
    tilesat_coop_endpoint endpoints[TILESAT_COOP_PORTS];
} tilesat_coop_ports;

typedef struct {
    uint32_t tile_rows, tile_inner, tile_cols, prefetch_tiles, weight_n_major;
    tilesat_coop_operand activation, weight, output;
    tilesat_coop_ports activation_ports, weight_ports;
    tilesat_coop_shard activation_shards[TILESAT_COOP_MEMBERS];
    uint32_t activation_shard_count;
    tilesat_coop_shard weight_shards[TILESAT_COOP_MEMBERS];
    uint32_t weight_shard_count;
    int mode;
} tilesat_coop_request;

typedef struct {
    tilesat_coop_request request;
    tilesat_coop_core cores[TILESAT_COOP_MEMBERS];
    uint32_t member_count, leader;
    uint32_t member_columns[TILESAT_COOP_MEMBERS];
    const char *fidelity;
    uint32_t launches;
} tilesat_coop_launch;
#endif
