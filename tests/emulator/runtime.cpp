// Runs a grid one block at a time, and each warp up to its next block barrier. The caller holds a lock, so the state
// can be global.
#undef _FORTIFY_SOURCE  // the fortified _longjmp rejects a change of stack
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "runtime.h"

dim3 emulator_thread, emulator_block, emulator_block_dim, emulator_grid_dim;
ThreadState emulator_state;
long long emulator_dynamic_shared_bytes;
void* emulator_access_totals;

namespace {
constexpr int WARP_SIZE = 32, MAX_BLOCK_SIZE = 1024, SECTOR_BYTES = 32;
enum Status { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, FINISHED };
enum BarrierScope { NO_BARRIERS, WARP_BARRIERS, BLOCK_BARRIERS };

struct Fiber {
    jmp_buf context;
    dim3 thread;
    Status status;
    int line;  // of the barrier at which it waits
    unsigned long long value;
} fibers[MAX_BLOCK_SIZE];
// An odd number of cache lines keeps the stacks' tops out of one cache set.
alignas(64) char stacks[MAX_BLOCK_SIZE][(1 << 16) + 64 * 7];

jmp_buf scheduler, failure;
Fiber* warp;  // the running warp's fibers
int first_rank, n_lanes, lane, failed_line;
bool is_memory_barrier;
unsigned long long gathered[WARP_SIZE];
char message[256];
void (*kernel)(void**);
void** arguments;

// The n-th access of each lane to one argument on one source line forms one warp-wide request.
struct AccessSite {
    int n_bytes;
    std::array<std::vector<unsigned long long>, WARP_SIZE> addresses;
};
struct AccessTotals { long long n_requests, n_sectors, used_bytes; };
std::map<std::pair<int, int>, AccessSite> access_sites;

void count_requests() {
    for (auto& [key, site] : access_sites) {
        AccessTotals& totals = static_cast<AccessTotals*>(emulator_access_totals)[key.second];
        for (size_t request = 0;; request++) {
            unsigned long long addresses[WARP_SIZE];
            int n_addresses = 0;
            for (auto& lane_addresses : site.addresses)
                if (request < lane_addresses.size()) addresses[n_addresses++] = lane_addresses[request];
            if (!n_addresses) break;
            std::sort(addresses, addresses + n_addresses);
            totals.n_requests++;
            for (int k = 0; k < n_addresses; k++) {
                totals.n_sectors += !k || addresses[k] / SECTOR_BYTES != addresses[k - 1] / SECTOR_BYTES;
                totals.used_bytes += !k || addresses[k] != addresses[k - 1] ? site.n_bytes : 0;
            }
        }
        for (auto& lane_addresses : site.addresses) lane_addresses.clear();
    }
}

// _setjmp and _longjmp do not save the signal mask, which costs swapcontext a system call.
[[gnu::noinline]] void switch_context(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

void select_lane(int index) {
    lane = index;
    emulator_state.rank = first_rank + index;
    emulator_thread = warp[index].thread;
}

// Returns false if no lane from `index` on is ready.
bool select_ready_lane(int index) {
    while (index < n_lanes && warp[index].status != READY) index++;
    if (index == n_lanes) return false;
    select_lane(index);
    return true;
}

void suspend(Status status, int line) {
    Fiber& fiber = warp[lane];
    fiber.status = status;
    fiber.line = line;
    switch_context(fiber.context, select_ready_lane(lane + 1) ? warp[lane].context : scheduler);
}

void run_fiber(int index) {
    switch_context(fibers[index].context, scheduler);
    for (;;) {
        kernel(arguments);
        suspend(FINISHED, 0);
    }
}

[[gnu::noinline]] void start_fiber(int index) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {};
    context.uc_stack.ss_sp = stacks[index];
    context.uc_stack.ss_size = sizeof stacks[index];
    context.uc_link = nullptr;
    makecontext(&context, (void (*)())run_fiber, 1, index);
    if (!_setjmp(scheduler)) setcontext(&context);
}

// Runs until each lane has finished or waits at a block barrier.
void run_warp() {
    while (select_ready_lane(0)) {
        is_memory_barrier = false;
        switch_context(scheduler, warp[lane].context);
        count_requests();
        int waiting = 0;
        while (waiting < n_lanes && warp[waiting].status != AT_WARP_BARRIER) waiting++;
        if (waiting == n_lanes) return;
        select_lane(waiting);
        int line = warp[waiting].line;
        for (int k = 0; k < WARP_SIZE; k++) {
            if (k >= n_lanes || warp[k].status != AT_WARP_BARRIER || warp[k].line != line)
                emulator_fail(line, "lane %d does not reach this shuffle, vote or syncwarp", k);
            gathered[k] = warp[k].value;
            warp[k].status = READY;
        }
        emulator_state.warp_epoch += is_memory_barrier;
    }
}

// Returns false if every thread has finished. As on the device, a finished thread counts as arrived.
bool release_block_barrier(int n_threads) {
    int line = 0;
    for (int k = 0; k < n_threads; k++) {
        if (fibers[k].status == FINISHED) continue;
        if (line && fibers[k].line != line) emulator_fail(line, "thread %d waits at a different syncthreads", k);
        line = fibers[k].line;
        fibers[k].status = READY;
    }
    return line;
}

dim3 unravel_index(unsigned long long index, dim3 size) {
    if (size.y * size.z == 1) return {unsigned(index), 0, 0};
    return {unsigned(index % size.x), unsigned(index / size.x % size.y), unsigned(index / size.x / size.y)};
}

void run_block(int n_threads, int scope) {
    emulator_state.block_serial++;
    bool is_first_phase = true;
    do {
        emulator_state.block_epoch++;
        for (first_rank = 0; first_rank < n_threads; first_rank += WARP_SIZE) {
            // Without block barriers each warp runs to its end, so the next can reuse its fibers.
            warp = scope == BLOCK_BARRIERS ? fibers + first_rank : fibers;
            n_lanes = std::min(n_threads - first_rank, +WARP_SIZE);
            for (int k = 0; is_first_phase && k < n_lanes; k++) {
                warp[k].thread = unravel_index(first_rank + k, emulator_block_dim);
                warp[k].status = READY;
                if (scope != NO_BARRIERS) continue;
                select_lane(k);
                kernel(arguments);
            }
            scope == NO_BARRIERS ? count_requests() : run_warp();
        }
        is_first_phase = false;
    } while (scope == BLOCK_BARRIERS && release_block_barrier(n_threads));
}
}

void emulator_fail(int line, const char* format, ...) {
    int length = snprintf(message, sizeof message, "block %u, thread %u: ", emulator_block.x, emulator_thread.x);
    va_list values;
    va_start(values, format);
    vsnprintf(message + length, sizeof message - length, format, values);
    va_end(values);
    failed_line = line;
    _longjmp(failure, 1);
}

const unsigned long long* emulator_gather(int line, unsigned mask, unsigned long long value) {
    if (mask != ~0u) emulator_fail(line, "the lane mask must be 0xffffffff, got %#x", mask);
    warp[lane].value = value;
    suspend(AT_WARP_BARRIER, line);
    return gathered;
}

void emulator_sync_warp(int line, unsigned mask) {
    is_memory_barrier = true;
    emulator_gather(line, mask, 0);
}

void emulator_sync_block(int line) { suspend(AT_BLOCK_BARRIER, line); }

void emulator_record_access(int line, int argument_index, const void* address, int n_bytes) {
    AccessSite& site = access_sites[{line, argument_index}];
    site.n_bytes = n_bytes;
    site.addresses[lane].push_back(reinterpret_cast<unsigned long long>(address));
}

// Returns null, or a description of the error and its line.
extern "C" const char* emulator_run(
    void (*entry)(void**), void** values, dim3* sizes, int shared_bytes, int scope, void* access_totals, int* line
) {
    kernel = entry;
    arguments = values;
    dim3 grid = emulator_grid_dim = sizes[0];
    dim3 block = emulator_block_dim = sizes[1];
    emulator_dynamic_shared_bytes = shared_bytes;
    emulator_access_totals = access_totals;
    access_sites.clear();
    if (_setjmp(failure)) {
        *line = failed_line;
        return message;
    }
    int n_threads = block.x * block.y * block.z;
    int n_fibers = scope == BLOCK_BARRIERS ? n_threads : scope == WARP_BARRIERS ? WARP_SIZE : 0;
    for (int k = 0; k < n_fibers; k++) start_fiber(k);
    for (unsigned long long k = 0; k < 1ull * grid.x * grid.y * grid.z; k++) {
        emulator_block = unravel_index(k, grid);
        run_block(n_threads, scope);
    }
    return nullptr;
}
