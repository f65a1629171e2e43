/* Orders rows so that near ones are adjacent, and puts a box around each run of them. */
#include "tree.h"

#define SPREAD_SAMPLE 16

/* While rows are being ordered, each is a double: its row number in the low 32 bits, and above
 * them the leading bits of a coordinate. Rounding can only loosen a box, as those come later. */
typedef union {
    double value;
    uint64_t bits;
} ticket;

INLINE int64_t row_on(double value) { return (int64_t)((ticket){value}.bits & UINT32_MAX); }

INLINE double ticket_for(int64_t row, double coordinate) {
    ticket t = {coordinate < DBL_MAX ? coordinate > -DBL_MAX ? coordinate : -DBL_MAX : DBL_MAX};
    t.bits = t.bits >> 32 << 32 | (uint64_t)row;
    return t.value;
}

/* The feature along which a sample of the rows spreads most, or width for the trace, which adds
 * to a distance as a squared feature would. */
static int64_t widest_axis(const dissim_rows *rows, bool by_trace, const double *tickets,
                           int64_t count) {
    int64_t width = rows->width, stride = count / SPREAD_SAMPLE;
    real low[DISSIM_TREE_WIDTH], high[DISSIM_TREE_WIDTH];
    for (int64_t k = 0; k < width; k += LANES) {
        vec least = v_set(INFINITY), most = v_set(-INFINITY);
        for (int s = 0; s < SPREAD_SAMPLE; s++) {
            vec x = v_load_upto(row_of(rows, row_on(tickets[s * stride])) + k, width - k);
            least = v_min(least, x), most = v_max(most, x);
        }
        v_store(low + k, least), v_store(high + k, most);
    }
    int64_t axis = width;
    real widest = 0;
    if (by_trace) {
        real least = INFINITY, most = 0;
        for (int s = 0; s < SPREAD_SAMPLE; s++) {
            real trace = trace_of(rows, row_on(tickets[s * stride]));
            least = trace < least ? trace : least, most = trace > most ? trace : most;
        }
        widest = most > least ? real_sqrt(most - least) : 0;
    }
    for (int64_t k = 0; k < width; k++)
        if (high[k] - low[k] > widest) widest = high[k] - low[k], axis = k;
    return axis;
}

/* Divides a node's tickets between its children, and theirs too if `fully`. Returns how many the
 * left child has. */
int64_t KERNEL(split)(const dissim_rows *rows, bool by_trace, void *node, int64_t count,
                      bool fully) {
    double *tickets = node;
    if (count <= DISSIM_LEAF) return count;
    int64_t axis = widest_axis(rows, by_trace, tickets, count);
    bool is_feature = axis < rows->width;
    const real *keys = is_feature ? row_of(rows, 0) + axis : rows->traces;
    int64_t stride = is_feature ? rows->width : 1;
    double origin = keys[row_on(tickets[count / 2]) * stride];
    for (int64_t e = 0; e < count; e++)
        tickets[e] = ticket_for(row_on(tickets[e]), keys[row_on(tickets[e]) * stride] - origin);
    int64_t left = left_child((tree_node){.leaves = leaves_for(count)}).leaves * DISSIM_LEAF;
    KERNEL_F64(select)(tickets, count, left);
    if (fully) {
        KERNEL(split)(rows, by_trace, tickets, left, true);
        KERNEL(split)(rows, by_trace, tickets + left, count - left, true);
    }
    return left;
}

/* Padding repeats the last row. */
INLINE void copy_leaf(const dissim_rows *rows, const dissim_tree *tree, int64_t first) {
    for (int64_t at = first; at < first + DISSIM_LEAF; at++) {
        int32_t id = tree->ids[smaller(at, tree->count - 1)];
        int32_t later = tree->ids[smaller(at + 2 * DISSIM_LEAF, tree->count - 1)];
        prefetch(row_of(rows, later)), prefetch((const real *)rows->traces + later);
        const real *row = row_of(rows, id);
        real *point = point_at(tree, at);
        for (int64_t k = 0; k < rows->width; k++) point[k] = row[k];
        point[rows->width] = trace_of(rows, id);
    }
}

INLINE real lower(real a, real b) { return a < b ? a : b; }
INLINE real higher(real a, real b) { return a > b ? a : b; }

/* Takes the boxes that lie `levels` further down as they are. */
static void enclose_node(const dissim_rows *rows, const dissim_tree *tree, tree_node node,
                         int64_t levels) {
    if (!levels) return;
    int64_t width = tree->width;
    real *box = box_of(tree, node);
    if (node.leaves == 1) {
        copy_leaf(rows, tree, node.first_leaf * DISSIM_LEAF);
        const real *points = point_at(tree, node.first_leaf * DISSIM_LEAF);
        for (int64_t k = 0; k <= width; k++) {
            real low = points[k], high = low;
            UNROLL for (int p = 1; p < DISSIM_LEAF; p++) {
                real x = points[p * (width + 1) + k];
                low = lower(low, x), high = higher(high, x);
            }
            box[2 * k] = low;
            if (k < width) box[2 * k + 1] = high;
        }
        return;
    }
    enclose_node(rows, tree, left_child(node), levels - 1);
    enclose_node(rows, tree, right_child(node), levels - 1);
    const real *left = box_of(tree, left_child(node)), *right = box_of(tree, right_child(node));
    for (int64_t k = 0; k <= 2 * width; k++)
        box[k] = k % 2 ? higher(left[k], right[k]) : lower(left[k], right[k]);
}

/* Copies the rows of one of the subtrees at a depth above which there is no leaf, and draws its
 * boxes. Once they are all done, subtree -1 stands for the nodes above them. */
void KERNEL(enclose)(const dissim_rows *rows, const dissim_tree *tree, int64_t depth,
                     int64_t subtree) {
    tree_node node = root_node(tree);
    for (int64_t level = depth - 1; subtree >= 0 && level >= 0; level--)
        node = subtree >> level & 1 ? right_child(node) : left_child(node);
    enclose_node(rows, tree, node, subtree < 0 ? depth : INT64_MAX);
}
