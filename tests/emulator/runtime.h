// Shared by the scheduler and each kernel.
#pragma once

struct dim3 { unsigned x, y, z; };

// The running thread. Two accesses are ordered if a barrier has advanced an epoch between them.
struct ThreadState {
    int rank;  // within the block
    unsigned long long block_serial, block_epoch, warp_epoch;
};

extern "C" {
extern dim3 emulator_thread, emulator_block, emulator_block_dim, emulator_grid_dim;
extern ThreadState emulator_state;
extern long long emulator_dynamic_shared_bytes;
extern void* emulator_access_totals;  // null unless coalescing is measured
[[noreturn]] void emulator_fail(int line, const char* format, ...);
// Waits for the whole warp, then returns every lane's value.
const unsigned long long* emulator_gather(int line, unsigned mask, unsigned long long value);
void emulator_sync_warp(int line, unsigned mask);
void emulator_sync_block(int line);
void emulator_record_access(int line, int argument_index, const void* address, int n_bytes);
}
