// The thread team under ThreadSanitizer; .ci/run builds and runs this.
//
// Tasks write to plain memory, so a missing ordering in the team shows as a data race.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "team.h"

using simdlearn::Index;
using simdlearn::Team;
using namespace std::chrono_literals;

namespace {

struct Counts {
    std::vector<int> by_task, by_seat;
    std::chrono::microseconds pause;
};

void require(bool condition, const char* claim) {
    if (condition) return;
    std::fprintf(stderr, "failed: %s\n", claim);
    std::_Exit(1);
}

void count(void* context, Index task, int seat) {
    Counts& counts = *static_cast<Counts*>(context);
    ++counts.by_task.at(task);
    ++counts.by_seat.at(seat);
    std::this_thread::sleep_for(counts.pause);
}

int sum(const std::vector<int>& values) { return std::accumulate(values.begin(), values.end(), 0); }

// Returns how many tasks the workers took.
int run_loops(int n_loops) {
    int by_workers = 0;
    for (int i = 0; i < n_loops; ++i) {
        const int n_tasks = i % 37 + (i % 50 ? 0 : 200), n_threads = i % 50 ? 1 + i % 8 : 70;
        Counts counts{std::vector<int>(n_tasks), std::vector<int>(n_threads), i % 5 ? 0us : 20us};
        require(Team::run(count, &counts, n_tasks, n_threads, [] { return 0; }), "a loop ends");
        require(counts.by_task == std::vector<int>(n_tasks, 1), "each task runs once");
        require(sum(counts.by_seat) == n_tasks, "no two tasks share a seat");
        by_workers += n_tasks - counts.by_seat[0];
        if (i % 100 == 0) std::this_thread::sleep_for(2ms);  // the workers fall asleep
    }
    return by_workers;
}

// No task ends until all have begun, so this hangs if a sleeping worker is not woken. The workers
// then outlast the caller's spin, so it also hangs if the caller is not.
void wake_everyone(int n_threads) {
    std::this_thread::sleep_for(5ms);
    std::atomic<int> missing{n_threads};
    auto meet = [](void* context, Index, int seat) {
        auto& missing = *static_cast<std::atomic<int>*>(context);
        for (--missing; missing > 0;) std::this_thread::sleep_for(100us);
        if (seat) std::this_thread::sleep_for(5ms);
    };
    require(Team::run(meet, &missing, n_threads, n_threads, [] { return 0; }), "all wake");
}

void interrupt_a_loop() {
    const int n_tasks = 10000, n_threads = 4;
    Counts counts{std::vector<int>(n_tasks), std::vector<int>(n_threads), 1ms};
    require(!Team::run(count, &counts, n_tasks, n_threads, [] { return 1; }), "it is reported");
    require(sum(counts.by_task) < n_tasks, "an interruption abandons the tasks that remain");
}

}  // namespace

int main() {
    require(run_loops(2000) > 0, "workers take part");
    static std::atomic<int> n_set_up{0};
    simdlearn::worker_setup = [] { ++n_set_up; };
    for (int n_threads : {2, 3, 70, 16}) wake_everyone(n_threads);
    require(n_set_up == 69, "each worker is set up once");
    interrupt_a_loop();
    std::vector<std::thread> callers;
    for (int i = 0; i < 3; ++i) callers.emplace_back(run_loops, 1000);
    callers.emplace_back(interrupt_a_loop);
    for (std::thread& caller : callers) caller.join();
    std::puts("The team passed.");
}
