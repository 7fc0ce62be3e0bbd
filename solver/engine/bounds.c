// Branch and bound over a cost formula, by interval arithmetic. bounds.py is the Python side of this file.
//
// A plan picks one candidate for each field. A *box* is a set of plans: some fields are decided and the others
// are open. Interval arithmetic on the formula tells whether every plan of a box breaks a constraint, and gives
// a time that no plan of the box beats. The file has four parts:
//
//   1. Arithmetic  what each operation of the formula computes
//   2. Intervals   the steps that give the low or the high end of a value over a box, and the folding of a formula
//   3. Passes      running those steps over many boxes, to split them or to bound them
//   4. Search      splitting, bounding and pruning until the best plan is known
//
// Integers are held in doubles, which never wrap and are exact up to 2^52.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define INLINE static inline __attribute__((always_inline))
#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))

// The operations that `apply` computes. The order of all operations is that of OPERATIONS in trace.py.
#define ARITHMETIC(EACH) \
  EACH(ADD) EACH(SUBTRACT) EACH(MULTIPLY) EACH(FLOOR_DIV) EACH(CEIL_DIV) EACH(MODULO) EACH(SCALE) \
  EACH(MAXIMUM) EACH(MINIMUM) EACH(AT_MOST) EACH(BELOW) EACH(EQUAL) EACH(WHERE) EACH(KNOWN_AT_LEAST)
#define LISTED(OPERATION) OPERATION,
enum { CONSTANT, TABLE, ARITHMETIC(LISTED) CHECK };
enum { LOW, HIGH };
enum { MAX_FIELDS = 16 };
// Boxes go through the steps a chunk at a time, one in each lane. A group of lanes fills a vector register.
enum { GROUP = 8, CHUNK = 64 };
// How often a step must run: once, for each chunk of boxes, or for each part into which a chunk is split.
enum { ONCE, PER_CHUNK, PER_PART };
enum { KEEP = -1 };

// One value of the formula. Its operands are earlier nodes; one that it does not need repeats the first.
typedef struct {
  int32_t operation, operands[3];
  uint32_t fields;   // A bit for each field that the value depends on
  int32_t same_as;   // The node that stands for this one: itself, or x where this is x + 0
  double range[2];   // Over all plans
  double *table;     // The value for each candidate, if it depends on one field only
} Node;

typedef struct {
  double bound;                  // No legal plan in the box has a lower objective
  int64_t root;                  // Which of the boxes that the caller started from holds this one
  int32_t indices[MAX_FIELDS];   // Of the candidate of each field; 0 while the field is open
} Box;

typedef struct {
  Box *items;
  int64_t count, capacity;
  uint32_t decided;   // A bit for each field
} Boxes;

// One operation on exact numbers, for all the lanes of a chunk.
typedef struct {
  int32_t operation, operands[3], frequency;
  int32_t last_reader;   // The step after which its lanes may be used again; 0 if none reads them, or KEEP
  int32_t stride;   // From one group of lanes to the next; 0 where all lanes hold the same number
  int32_t field;
  union { double constant; const double *table; };
  double *lanes;
  // The operands' lanes and strides, copied here so that running a step reads no other.
  const double *inputs[3];
  int32_t input_strides[3];
} Step;

// The formula of one matmul, and the memory to work on it. Python fills in the first block and reads the second.
typedef struct {
  Node *nodes;
  const int32_t *conditions;
  int32_t node_count, condition_count, objective;
  int32_t candidate_counts[MAX_FIELDS];

  double largest;   // The greatest magnitude of any node
  Boxes result;

  int32_t folded_count;
  // The pass that is being written or run.
  uint32_t box_fields, part_fields;
  int32_t *step_of_end;   // By node and side; 0 if the step is not written yet
  Step *steps;
  int32_t step_count, step_capacity;
  Step **schedule, **first_per_part, **schedule_end;
  double *memory, **free_lanes;
  int32_t memory_steps;
} Program;

static void *resized(void *memory, int64_t count, size_t item_bytes) {
  if (!(memory = realloc(memory, MAX(count, 1) * item_bytes))) abort();
  return memory;
}

EXPORT Program *new_program(void) { return memset(resized(NULL, 1, sizeof(Program)), 0, sizeof(Program)); }

// ---- 1. Arithmetic ----

// ceil(value * ratio). The product can have more bits than a double, so the value is scaled in two halves.
INLINE double scaled(double value, double ratio) {
  double upper = __builtin_floor(value * 0x1p-26) * 0x1p26, whole = __builtin_floor(upper * ratio);
  return whole + __builtin_ceil(upper * ratio - whole + (value - upper) * ratio);
}

// The formula promises dividends of at least 0 and divisors of at least 1, but the end of an interval may not.
INLINE double quotient(double dividend, double divisor) { return MAX(dividend, 0) / MAX(divisor, 1); }

INLINE double apply(int operation, double a, double b, double c) {
  switch (operation) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case FLOOR_DIV: return __builtin_floor(quotient(a, b));
    case CEIL_DIV: return __builtin_ceil(quotient(a, b));
    case MODULO: return a - __builtin_floor(quotient(a, b)) * b;
    case SCALE: return scaled(a, b);
    case MAXIMUM: return MAX(a, b);
    case MINIMUM: return MIN(a, b);
    case AT_MOST: return a <= b ? 1.0 : 0.0;
    case BELOW: return a < b ? 1.0 : 0.0;
    case EQUAL: return a == b ? 1.0 : 0.0;
    case WHERE: return a > 0 ? b : c;
    default: return a;
  }
}

// ---- 2. Intervals ----

static int add_step(Program *program, Step step) {
  if (program->step_count == program->step_capacity) {
    program->step_capacity = MAX(2 * program->step_capacity, 2 * program->node_count + 64);
    program->steps = resized(program->steps, program->step_capacity, sizeof(Step));
  }
  program->steps[program->step_count] = step;
  return program->step_count++;
}

static int constant(Program *program, double value) {
  return add_step(program, (Step){.operation = CONSTANT, .frequency = ONCE, .constant = value});
}

// A step that applies an operation to the results of other steps. On constants it is worked out at once.
static int step3(Program *program, int operation, int a, int b, int c) {
  const Step *steps = program->steps;
  int frequency = MAX(steps[a].frequency, MAX(steps[b].frequency, steps[c].frequency));
  if (frequency == ONCE)
    return constant(program, apply(operation, steps[a].constant, steps[b].constant, steps[c].constant));
  return add_step(program, (Step){.operation = operation, .operands = {a, b, c}, .frequency = frequency});
}

static int step2(Program *program, int operation, int a, int b) { return step3(program, operation, a, b, a); }

// A value whose fields are all decided is one number in each box, so its two ends are the same.
static int is_exact(const Program *program, int node) {
  return !(program->nodes[node].fields & ~(program->box_fields | program->part_fields));
}

static int end_of(Program *program, int node, int side);

// The interval rules: the step for one end of a node's value, from the ends of its operands.
static int interval_rule(Program *program, int node, int side) {
#define END(NODE, SIDE) end_of(program, NODE, SIDE)
#define DO(OPERATION, A, B) step2(program, OPERATION, A, B)
  const Node *nodes = program->nodes;
  int operation = nodes[node].operation, other_side = !side, outermost = side == LOW ? MINIMUM : MAXIMUM;
  int a = nodes[node].operands[0], b = nodes[node].operands[1], c = nodes[node].operands[2];
  switch (operation) {
    case SUBTRACT: case FLOOR_DIV: case CEIL_DIV:
      return DO(operation, END(a, side), END(b, other_side));
    case AT_MOST: case BELOW:
      // The low end says whether the comparison surely holds, and the high end whether it may.
      return DO(operation, END(a, other_side), END(b, side));
    case EQUAL:
      if (is_exact(program, node)) break;
      return DO(MINIMUM, DO(AT_MOST, END(a, other_side), END(b, side)), DO(AT_MOST, END(b, other_side), END(a, side)));
    case MULTIPLY: {
      if (is_exact(program, node) || (nodes[a].range[LOW] >= 0 && nodes[b].range[LOW] >= 0)) break;
      int of_low = DO(outermost, DO(MULTIPLY, END(a, LOW), END(b, LOW)), DO(MULTIPLY, END(a, LOW), END(b, HIGH)));
      int of_high = DO(outermost, DO(MULTIPLY, END(a, HIGH), END(b, LOW)), DO(MULTIPLY, END(a, HIGH), END(b, HIGH)));
      return DO(outermost, of_low, of_high);
    }
    case MODULO: {
      // Where the quotient is the same throughout the box, the remainder is a difference.
      if (is_exact(program, node)) break;
      int least = DO(FLOOR_DIV, END(a, LOW), END(b, HIGH)), zero = constant(program, 0);
      int is_same = DO(EQUAL, least, DO(FLOOR_DIV, END(a, HIGH), END(b, LOW)));
      int difference = DO(SUBTRACT, END(a, side), DO(MULTIPLY, least, END(b, other_side)));
      if (side == LOW) return step3(program, WHERE, is_same, DO(MAXIMUM, difference, zero), zero);
      int below_divisor = DO(SUBTRACT, END(b, HIGH), constant(program, 1));
      return DO(MINIMUM, step3(program, WHERE, is_same, difference, END(a, HIGH)), below_divisor);
    }
    case WHERE: {
      int if_true = END(b, side), otherwise = END(c, side);
      if (!is_exact(program, a))
        otherwise = step3(program, WHERE, END(a, HIGH), DO(outermost, if_true, otherwise), otherwise);
      return step3(program, WHERE, END(a, LOW), if_true, otherwise);
    }
    case KNOWN_AT_LEAST:
      // Only legal plans keep the promise, so it never raises a value past its own high end.
      if (side == HIGH || is_exact(program, a)) return END(a, side);
      return DO(MAXIMUM, END(a, LOW), DO(MINIMUM, END(b, LOW), END(a, HIGH)));
  }
  // The rest grow with both operands.
  return DO(operation, END(a, side), END(b, side));
#undef END
#undef DO
}

// The step for one end of a node's value. Only the steps that it needs are written, and each only once.
static int end_of(Program *program, int node, int side) {
  const Node *own = &program->nodes[node];
  if (!(program->box_fields | program->part_fields)) return constant(program, own->range[side]);
  if (is_exact(program, node)) side = LOW;
  int32_t *step = &program->step_of_end[2 * node + side];
  if (*step) return *step;
  if (!(own->fields & (program->box_fields | program->part_fields))) return *step = constant(program, own->range[side]);
  if (own->operation != TABLE) return *step = interval_rule(program, node, side);
  int frequency = own->fields & program->part_fields ? PER_PART : PER_CHUNK, field = __builtin_ctz(own->fields);
  return *step = add_step(program, (Step){.operation = TABLE, .frequency = frequency, .field = field, .table = own->table});
}

static void set_range(Program *program, Node *node, double low, double high) {
  node->range[LOW] = low, node->range[HIGH] = high;
  program->largest = MAX(program->largest, MAX(high, -low));
  if (low == high) node->operation = CONSTANT, node->fields = 0;
}

// Makes a node a table over the candidates of one field. The ends of a table are exact, whatever made it.
static void become_table(Program *program, Node *node, uint32_t field_bit, double *table) {
  double low = table[0], high = table[0];
  for (int i = 1; i < program->candidate_counts[__builtin_ctz(field_bit)]; i++)
    low = MIN(low, table[i]), high = MAX(high, table[i]);
  node->operation = TABLE, node->fields = field_bit, node->table = table;
  set_range(program, node, low, high);
}

// For a field, or for a function of one field that only Python can work out.
EXPORT void set_table(Program *program, int32_t node, int32_t field, const double *items) {
  int count = program->candidate_counts[field];
  double *table = memcpy(resized(NULL, count, sizeof(double)), items, count * sizeof(double));
  become_table(program, &program->nodes[node], 1u << field, table);
}

static int is_number(const Node *node, double number) { return !node->fields && node->range[LOW] == number; }

// The operand that equals the result for every plan, as in x + 0; or -1 if there is none.
static int deciding_operand(int operation, const Node *a, const Node *b, const Node *c) {
  int a_is_larger = a->range[LOW] >= b->range[HIGH], b_is_larger = b->range[LOW] >= a->range[HIGH];
  switch (operation) {
    case ADD: return is_number(b, 0) ? 0 : is_number(a, 0) ? 1 : -1;
    case SUBTRACT: return is_number(b, 0) ? 0 : -1;
    case MULTIPLY: return is_number(b, 1) ? 0 : is_number(a, 1) ? 1 : -1;
    case FLOOR_DIV: case CEIL_DIV: case SCALE: return is_number(b, 1) ? 0 : -1;
    case MODULO: return a->range[LOW] >= 0 && a->range[HIGH] < b->range[LOW] ? 0 : -1;
    case MAXIMUM: return a_is_larger || a == b ? 0 : b_is_larger ? 1 : -1;
    case MINIMUM: return b_is_larger || a == b ? 0 : a_is_larger ? 1 : -1;
    case WHERE: return a->range[LOW] > 0 || b == c ? 1 : a->range[HIGH] <= 0 ? 2 : -1;
    case KNOWN_AT_LEAST: return a_is_larger ? 0 : -1;
    default: return -1;
  }
}

static double item(const Node *node, int candidate) { return node->fields ? node->table[candidate] : node->range[LOW]; }

// Fits the formula to one matmul, up to the node `stop`. With the sizes and the candidates known, many nodes turn
// out to be constants, copies of other nodes or tables. Each of the others gets its range.
EXPORT void fold(Program *program, int32_t stop) {
  for (; program->folded_count < stop; program->folded_count++) {
    int position = program->folded_count;
    Node *nodes = program->nodes, *node = &nodes[position];
    node->same_as = position;
    if (node->operation == CONSTANT) set_range(program, node, node->range[LOW], node->range[LOW]);
    if (node->operation == CONSTANT || node->operation == TABLE) continue;

    for (int i = 0; i < 3; i++) node->operands[i] = nodes[node->operands[i]].same_as;
    const Node *a = &nodes[node->operands[0]], *b = &nodes[node->operands[1]], *c = &nodes[node->operands[2]];
    int deciding = deciding_operand(node->operation, a, b, c);
    node->fields = a->fields | b->fields | c->fields;
    if (deciding >= 0) {
      node->same_as = node->operands[deciding];
    } else if (!node->fields) {
      double value = apply(node->operation, a->range[LOW], b->range[LOW], c->range[LOW]);
      set_range(program, node, value, value);
    } else if (!(node->fields & (node->fields - 1))) {
      int count = program->candidate_counts[__builtin_ctz(node->fields)];
      double *table = resized(NULL, count, sizeof(double));
      for (int i = 0; i < count; i++) table[i] = apply(node->operation, item(a, i), item(b, i), item(c, i));
      become_table(program, node, node->fields, table);
    } else if (node->operation == KNOWN_AT_LEAST) {
      // Ranges decide what is folded, so they must hold for illegal plans too.
      set_range(program, node, a->range[LOW], a->range[HIGH]);
    } else {
      // No field is decided here, so each rule gives a constant.
      program->step_count = 0;
      int low = interval_rule(program, position, LOW), high = interval_rule(program, position, HIGH);
      set_range(program, node, program->steps[low].constant, program->steps[high].constant);
    }
  }
}

// ---- 3. Passes ----

static void begin_pass(Program *program, uint32_t box_fields, uint32_t part_fields) {
  if (!program->step_of_end) program->step_of_end = resized(NULL, 2 * program->node_count, sizeof(int32_t));
  memset(program->step_of_end, 0, 2 * program->node_count * sizeof(int32_t));
  program->box_fields = box_fields, program->part_fields = part_fields, program->step_count = 0;
  // This takes step 0, which means "not written yet".
  constant(program, 0);
}

// Puts the steps in running order, and gives each the memory for its lanes. Memory is used again once its last
// reader has run, which keeps a pass within the processor's nearest cache.
static void schedule(Program *program) {
  Step *steps = program->steps;
  int count = program->step_count, free_count = 0;
  if (count > program->memory_steps) {
    program->memory_steps = program->step_capacity;
    free(program->memory);
    program->memory = resized(NULL, (int64_t)(program->memory_steps + 1) * CHUNK, sizeof(double));
    program->schedule = resized(program->schedule, program->memory_steps, sizeof(Step *));
    program->free_lanes = resized(program->free_lanes, program->memory_steps, sizeof(double *));
  }
  // From the first address at which a group of lanes lies within one cache line.
  double *unused = program->memory + -(uintptr_t)program->memory % (GROUP * sizeof(double)) / sizeof(double);
  double **freed = program->free_lanes;
  for (int i = 0; i < count; i++)
    for (int k = 0; k < 3 && steps[i].operation > TABLE; k++) {
      // What is worked out once for a chunk must outlast all of its parts.
      Step *read = &steps[steps[i].operands[k]];
      read->last_reader = read->frequency == steps[i].frequency && read->last_reader != KEEP ? i : KEEP;
    }
  Step **next = program->schedule;
  for (int frequency = ONCE; frequency <= PER_PART; frequency++) {
    if (frequency == PER_PART) program->first_per_part = next;
    for (int i = 0; i < count; i++) {
      Step *step = &steps[i];
      if (step->frequency != frequency) continue;
      step->stride = frequency == ONCE || (frequency == PER_PART && step->operation == TABLE) ? 0 : GROUP;
      if (step->stride && free_count) step->lanes = freed[--free_count];
      else step->lanes = unused, unused += step->stride ? CHUNK : GROUP;
      if (frequency == ONCE) for (int lane = 0; lane < GROUP; lane++) step->lanes[lane] = step->constant;
      else *next++ = step;
      for (int k = 0; k < 3 && step->operation > TABLE; k++) {
        Step *read = &steps[step->operands[k]];
        step->inputs[k] = read->lanes, step->input_strides[k] = read->stride;
        if (read->stride && read->last_reader == i) freed[free_count++] = read->lanes, read->last_reader = KEEP;
      }
    }
  }
  program->schedule_end = next;
}

INLINE void apply_to_lanes(int operation, const Step *step, int group_count) {
  const double *in_a = step->inputs[0], *in_b = step->inputs[1], *in_c = step->inputs[2];
  int a_stride = step->input_strides[0], b_stride = step->input_strides[1], c_stride = step->input_strides[2];
  double *out = step->lanes;
  for (; group_count--; out += GROUP, in_a += a_stride, in_b += b_stride, in_c += c_stride)
    // A step never writes the lanes that it reads.
    #pragma clang loop vectorize(assume_safety) vectorize_width(GROUP) unroll(disable)
    for (int i = 0; i < GROUP; i++) out[i] = apply(operation, in_a[i], in_b[i], in_c[i]);
}

// Runs steps on a chunk of boxes, or on one part of each. `alive` has a bit for each box; it is given back without
// the boxes that fail a check.
INLINE uint64_t run_steps(const Program *program, const Box *boxes, int count, const Box *part, uint64_t alive) {
  const Step *steps = program->steps;
  int group_count = (count + GROUP - 1) / GROUP;
  Step **next = part ? program->first_per_part : program->schedule;
  for (Step **end = part ? program->schedule_end : program->first_per_part; next < end && alive; next++) {
    const Step *step = *next;
    switch (step->operation) {
#define CASE(OPERATION) case OPERATION: apply_to_lanes(OPERATION, step, group_count); break;
      ARITHMETIC(CASE)
      case TABLE: {
        const double *restrict table = step->table;
        double *restrict out = step->lanes;
        int field = step->field;
        if (part) for (int i = 0; i < GROUP; i++) out[i] = table[part->indices[field]];
        else {
          for (int i = 0; i < count; i++) out[i] = table[boxes[i].indices[field]];
          for (int i = count; i % GROUP; i++) out[i] = out[0];
        }
        break;
      }
      case CHECK: {
        const Step *may_hold = &steps[step->operands[0]];
        uint64_t passed = may_hold->lanes[0] > 0 && !may_hold->stride ? alive : 0;
        #pragma clang loop vectorize_width(GROUP) interleave(disable)
        for (uint64_t i = 0; i < (uint64_t)group_count * may_hold->stride; i++)
          passed |= (uint64_t)(may_hold->lanes[i] > 0) << i;
        alive &= passed;
      }
    }
  }
  return alive;
}

// Nearly all the time goes into `run_steps`, so on x86 it is compiled for each width of vector registers.
// A full chunk gets a copy of its own, whose loops the compiler can unroll.
#define RUN(NAME) \
  static uint64_t NAME(const Program *program, const Box *boxes, int count, const Box *part, uint64_t alive) { \
    if (count == CHUNK) return run_steps(program, boxes, CHUNK, part, alive); \
    return run_steps(program, boxes, count, part, alive); \
  }
RUN(run_plain)
static __typeof__(run_plain) *run = run_plain;
#ifdef __x86_64__
__attribute__((target("avx2"))) RUN(run_avx2)
__attribute__((target("avx512f,avx512dq"))) RUN(run_avx512)
#endif

// Called once, after loading. Zig's runtime does not answer `__builtin_cpu_supports`, so this asks the processor.
EXPORT void choose_vector_width(void) {
#ifdef __x86_64__
  unsigned eax, ebx, ecx, edx, saved_registers;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE)) return;
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return;
  // The operating system must also save the wide registers when it switches threads.
  __asm__("xgetbv" : "=a"(saved_registers), "=d"(edx) : "c"(0));
  if (ebx & bit_AVX2 && (saved_registers & 0x06) == 0x06) run = run_avx2;
  if (ebx & bit_AVX512DQ && (saved_registers & 0xe6) == 0xe6) run = run_avx512;
#endif
}

static uint64_t all_lanes(int count) { return ~0ull >> (CHUNK - count); }

static void reserve(Boxes *boxes, int64_t count) {
  if (count > boxes->capacity) boxes->items = resized(boxes->items, boxes->capacity = 2 * count, sizeof(Box));
}

// Cuts each box into the given parts, which decide further fields, and keeps those that may meet the constraints
// on these fields. If the parts decide no field, the boxes face every constraint. To limit its memory, it stops
// early once it has kept more than `most`.
EXPORT void split(Program *program, const Boxes *boxes, const Boxes *parts, int64_t most, Boxes *result) {
  begin_pass(program, boxes->decided, parts->decided);
  int may_be_legal = 1;
  for (int i = 0; i < program->condition_count; i++) {
    int condition = program->nodes[program->conditions[i]].same_as;
    if (parts->decided && !(program->nodes[condition].fields & parts->decided)) continue;
    int may_hold = end_of(program, condition, HIGH);
    if (program->steps[may_hold].frequency == ONCE) may_be_legal &= program->steps[may_hold].constant > 0;
    else step2(program, CHECK, may_hold, may_hold);
  }
  schedule(program);
  result->count = 0, result->decided = boxes->decided | parts->decided;
  for (int64_t start = 0; start < boxes->count && may_be_legal; start += CHUNK) {
    const Box *chunk = boxes->items + start;
    int count = MIN(CHUNK, boxes->count - start);
    uint64_t whole = run(program, chunk, count, NULL, all_lanes(count));
    for (const Box *part = parts->items; part < parts->items + parts->count; part++) {
      if (result->count > most) return;
      reserve(result, result->count + CHUNK);
      for (uint64_t alive = run(program, chunk, count, part, whole); alive; alive &= alive - 1) {
        Box child = chunk[__builtin_ctzll(alive)];
        for (int field = 0; field < MAX_FIELDS; field++) child.indices[field] += part->indices[field];
        result->items[result->count++] = child;
      }
    }
  }
}

// Raises each box's bound to the low end of the objective, as far as its decided fields now tell it.
EXPORT void bound(Program *program, Boxes *boxes) {
  if (!boxes->count) return;
  begin_pass(program, boxes->decided, 0);
  int least = end_of(program, program->nodes[program->objective].same_as, LOW);
  schedule(program);
  const Step *result = &program->steps[least];
  for (int64_t start = 0; start < boxes->count; start += CHUNK) {
    Box *chunk = boxes->items + start;
    int count = MIN(CHUNK, boxes->count - start);
    run(program, chunk, count, NULL, all_lanes(count));
    for (int i = 0; i < count; i++) chunk[i].bound = MAX(chunk[i].bound, result->lanes[result->stride ? i : 0]);
  }
}

// ---- 4. Search ----

// Python fills in all but the last block.
typedef struct {
  int32_t order[MAX_FIELDS], order_count;   // The fields to split, coarse ones first
  double ceiling;                           // A plan with a higher objective is of no use
  double exact_below, slack;                // A greater objective may be off by this fraction of itself
  double work_limit;                        // In boxes bounded. Unlike time, it is the same on every run.

  int32_t has_incumbent;
  Box incumbent;   // The best plan so far; `bound` is its objective
} Search;

// The work of checking a box against the constraints, where bounding it is 1.
static const double SPLIT_WORK = 0.05;
// A pass has a fixed cost, so fields are split one after another until there are this many boxes to bound.
enum { PASS_BOXES = 128 };
// A dive follows a few boxes, and one more for every so many that it starts from. While it finds no legal plan at
// all, it widens up to the last number.
enum { DIVE_BOXES = 8, BOXES_PER_DIVER = 256, MAX_DIVE_BOXES = 8192 };
// With more boxes than this left, a better incumbent is worth another dive.
enum { DIVE_AGAIN_BOXES = 256 };

// The box with the smaller bound comes first. Ties go to the earlier candidate, field by field.
static int compare(const void *left, const void *right) {
  const Box *a = left, *b = right;
  if (a->bound != b->bound) return a->bound < b->bound ? -1 : 1;
  for (int field = 0; field < MAX_FIELDS; field++)
    if (a->indices[field] != b->indices[field]) return a->indices[field] - b->indices[field];
  return 0;
}

// Keeps the boxes that hold the incumbent or may hold a plan that beats it, in its objective or in the tie-break.
static void prune(const Search *search, Boxes *boxes) {
  double most = search->has_incumbent ? search->incumbent.bound : search->ceiling;
  int settles_ties = search->has_incumbent && most < search->exact_below;
  if (most >= search->exact_below) most *= 1 + search->slack;
  int64_t kept = 0;
  for (const Box *box = boxes->items; box < boxes->items + boxes->count; box++)
    if (box->bound < most || (box->bound == most && (!settles_ties || compare(box, &search->incumbent) <= 0)))
      boxes->items[kept++] = *box;
  boxes->count = kept;
}

static int next_field(const Search *search, const Boxes *boxes) {
  for (int i = 0; i < search->order_count; i++)
    if (!(boxes->decided >> search->order[i] & 1)) return search->order[i];
  return -1;
}

static void swap(Boxes *one, Boxes *other) {
  Boxes kept = *one;
  *one = *other, *other = kept;
}

// Cuts each box by the candidates of a field. Gives 0, and leaves the boxes as they are, if over `most` parts pass.
static int split_field(Program *program, Boxes *boxes, int field, int64_t most) {
  Boxes parts = {.decided = 1u << field};
  reserve(&parts, parts.count = program->candidate_counts[field]);
  for (int i = 0; i < parts.count; i++) parts.items[i] = (Box){0}, parts.items[i].indices[field] = i;
  split(program, boxes, &parts, most, &program->result);
  free(parts.items);
  if (program->result.count > most) return 0;
  swap(boxes, &program->result);
  return 1;
}

// Splits the boxes on the next field, or the next few, then bounds and prunes them. Gives 0 if a split needs more
// work than is left. The boxes then still hold every plan that matters.
static int deepen(Program *program, const Search *search, Boxes *boxes, double *work_left) {
  int field = next_field(search, boxes), is_split;
  do {
    *work_left -= boxes->count * program->candidate_counts[field] * SPLIT_WORK;
    is_split = *work_left >= 0 && split_field(program, boxes, field, *work_left);
  } while (is_split && boxes->count < PASS_BOXES && (field = next_field(search, boxes)) >= 0);
  if (!is_split) return 0;
  *work_left -= boxes->count;
  bound(program, boxes);
  prune(search, boxes);
  return 1;
}

// Copies the first `count` boxes in the order of `compare`.
static void take_best(const Boxes *boxes, int64_t count, Boxes *best) {
  reserve(best, 2 * count);
  best->count = 0, best->decided = boxes->decided;
  int is_full = 0;
  for (int64_t i = 0; i < boxes->count; i++) {
    if (!is_full || compare(&boxes->items[i], &best->items[count - 1]) < 0) best->items[best->count++] = boxes->items[i];
    if (best->count == 2 * count || i == boxes->count - 1) {
      qsort(best->items, best->count, sizeof(Box), compare);
      best->count = MIN(best->count, count), is_full = 1;
    }
  }
}

// Follows the most promising boxes down to whole plans, and keeps the best plan if it beats the incumbent.
static void dive(Program *program, Search *search, const Boxes *start) {
  Boxes upper = {0}, lower = {0};
  const Boxes *boxes = start;
  while (boxes->count && next_field(search, boxes) >= 0) {
    // The constraints may end every path from the best boxes.
    for (int64_t width = DIVE_BOXES + start->count / BOXES_PER_DIVER;; width *= 4) {
      double work_left = search->work_limit;
      take_best(boxes, width, &lower);
      if (!deepen(program, search, &lower, &work_left)) lower.count = 0;
      if (lower.count || search->has_incumbent || width >= MIN(boxes->count, MAX_DIVE_BOXES)) break;
    }
    swap(&upper, &lower);
    boxes = &upper;
  }
  for (const Box *plan = boxes->items; plan < boxes->items + boxes->count; plan++)
    if (!search->has_incumbent || compare(plan, &search->incumbent) < 0)
      search->incumbent = *plan, search->has_incumbent = 1;
  free(upper.items), free(lower.items);
}

// Breadth first, with dives for an incumbent to prune by. The best plan of `start`, if it has one under the ceiling,
// is in one of the boxes of the program's result. Unless the work runs out, that plan is also the incumbent.
EXPORT void find_best(Program *program, Search *search, const Boxes *start) {
  Boxes boxes = {0}, whole = {.items = &(Box){0}, .count = 1};
  double work_left = search->work_limit;
  split(program, start, &whole, start->count, &boxes);
  if (next_field(search, &boxes) < 0) bound(program, &boxes), prune(search, &boxes);
  while (boxes.count && next_field(search, &boxes) >= 0 && deepen(program, search, &boxes, &work_left)) {
    int has_limit = search->has_incumbent || search->ceiling < __builtin_inf();
    if (!has_limit || boxes.count > DIVE_AGAIN_BOXES) dive(program, search, &boxes), prune(search, &boxes);
  }
  dive(program, search, &boxes);
  prune(search, &boxes);
  swap(&boxes, &program->result);
  free(boxes.items);
}

EXPORT void free_program(Program *program) {
  for (int i = 0; i < program->node_count; i++) free(program->nodes[i].table);
  free(program->result.items), free(program->step_of_end), free(program->steps);
  free(program->schedule), free(program->memory), free(program->free_lanes), free(program);
}
