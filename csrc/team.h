// The thread team: one parallel loop at a time, for the whole process.
//
// Each thread starts on its own run of consecutive tasks, so repeated loops find their data in the
// same cache, and then helps with the others' runs. The caller never waits for a worker to wake. A
// second caller that finds the team busy works alone. Whoever waits spins briefly, and then sleeps.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>
#include <thread>

#include "dispatch.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#endif
#ifndef _WIN32
#include <pthread.h>
#endif

namespace simdlearn {

using Task = void (*)(void* context, Index task, int seat);
// Asked now and then on the calling thread; nonzero abandons the tasks that have not begun.
using Interrupted = int (*)();

// The most threads that loops started by this thread may use; zero for no cap of its own.
inline thread_local int thread_cap = 0;

// Each worker calls this once, before its next task.
inline std::atomic<void (*)()> worker_setup{nullptr};

class Team {
public:
    // Runs task(context, i, seat) for every i below n_tasks, in no set order. Seats are below
    // n_threads, and no two tasks hold one at the same time. Returns false if interrupted.
    static bool run(Task task, void* context, Index n_tasks, int n_threads, Interrupted interrupted) {
        const int n_seats = int(std::min<Index>(std::min(n_threads, max_seats), n_tasks));
        auto keep_going = [&] { return !(poll_is_due() && interrupted()); };
        if (n_seats > 1 && !instance()->busy.exchange(true, std::memory_order_acquire))
            return instance()->share({task, context, n_seats}, n_tasks, keep_going);
        for (Index i = 0; i < n_tasks; ++i) {
            task(context, i, 0);
            if (!keep_going()) return false;
        }
        return true;
    }

    static bool poll_is_due() {
        static thread_local Clock::time_point last;
        const auto now = Clock::now();
        if (now - last < poll_interval) return false;
        last = now;
        return true;
    }

private:
    using Clock = std::chrono::steady_clock;
    static constexpr int max_seats = 256;
    // Long enough to bridge the serial code between a solver's passes; waking costs about 50 us.
    static constexpr std::chrono::microseconds spin_time{300};
    static constexpr std::chrono::milliseconds poll_interval{50};

    enum State { idle, invited, working };
    // Seat 0 is the caller's.
    struct alignas(128) Seat {
        std::atomic<State> state{idle};
        std::atomic<Index> next{0};
        Index end = 0;
        std::atomic<bool> asleep{false};
        std::mutex mutex;
        std::condition_variable bell;

        // Returns when `ready`, or when woken even if that has passed again.
        template <class Ready>
        void await(Ready ready) {
            if (spin_until(ready)) return;
            std::unique_lock<std::mutex> lock(mutex);
            asleep.store(true);
            if (!ready()) bell.wait(lock);
            asleep.store(false);
        }

        void wake() {
            if (!asleep.load()) return;
            { std::lock_guard<std::mutex> has_begun_to_wait(mutex); }
            bell.notify_one();
        }
    };
    struct Loop {
        Task task;
        void* context;
        int n_seats;
    };

    Seat seats[max_seats];
    // A bit for each seat whose run has tasks left, so that helpers need not touch the others.
    alignas(128) std::atomic<uint64_t> open_runs[max_seats / 64];
    alignas(128) Loop loop{};
    std::atomic<bool> busy{false};
    int n_workers = 0;

    // Never destroyed: workers may outlive static destructors. A forked child has none of the
    // workers and perhaps a locked mutex, so it starts a new team. The memory is static because
    // an over-aligned `new` needs a recent macOS.
    static Team* instance() {
        alignas(Team) static unsigned char memory[sizeof(Team)];
        static Team* team = [] {
#ifndef _WIN32
            pthread_atfork(nullptr, nullptr, [] { new (memory) Team; });
#endif
            return new (memory) Team;
        }();
        return team;
    }

    // Spins until `ready`, or gives up after spin_time. Yielding lets a thread that shares this
    // core get on with the work that we are waiting for.
    template <class Ready>
    static bool spin_until(Ready ready) {
        if (ready()) return true;
        const auto deadline = Clock::now() + spin_time;
        do {
            for (int i = 0; i < 128; ++i) {
                if (ready()) return true;
#if defined(__x86_64__) || defined(_M_X64)
                _mm_pause();
#elif defined(__aarch64__)
                __asm__ __volatile__("isb");  // Arm's own `yield` does not pause most cores
#endif
            }
            std::this_thread::yield();
        } while (Clock::now() < deadline);
        return false;
    }

    // Each thread wakes two more, so that the caller makes two system calls however many it invites.
    void wake_next(int seat) {
        for (int s = 2 * seat + 1; s < std::min(2 * seat + 3, loop.n_seats); ++s) seats[s].wake();
    }

    template <class KeepGoing>
    bool run_tasks(int seat, KeepGoing keep_going) {
        constexpr auto relaxed = std::memory_order_relaxed;
        wake_next(seat);
        for (int offset = 0; offset < loop.n_seats; ++offset) {
            const int s = (seat + offset) % loop.n_seats;
            const uint64_t bit = uint64_t(1) << s % 64;
            if (!(open_runs[s / 64].load(relaxed) & bit)) continue;
            for (Index i; (i = seats[s].next.fetch_add(1, relaxed)) < seats[s].end;) {
                if (i + 1 == seats[s].end) open_runs[s / 64].fetch_and(~bit, relaxed);
                loop.task(loop.context, i, seat);
                if (!keep_going()) return false;
            }
        }
        return true;
    }

    template <class KeepGoing>
    bool share(Loop new_loop, Index n_tasks, KeepGoing keep_going) {
        loop = new_loop;
        const int n = loop.n_seats;
        try {
            for (; n_workers < n - 1; ++n_workers)
                std::thread([this, seat = n_workers + 1] { work(seat); }).detach();
        } catch (const std::exception&) {
            // The system has no more threads to give: the others take over those seats' tasks.
        }
        for (int s = 0; s < n; ++s) {
            seats[s].next.store(n_tasks * s / n, std::memory_order_relaxed);
            seats[s].end = n_tasks * (s + 1) / n;
        }
        for (int s = 0; s < n; s += 64) open_runs[s / 64].store(~uint64_t(0), std::memory_order_relaxed);
        // The last seat first, so that each is invited before the thread that wakes it.
        for (int s = n - 1; s > 0; --s) seats[s].state.store(invited);
        const bool completed = run_tasks(0, keep_going);
        for (int s = 0; s < n && !completed; ++s) seats[s].next.store(n_tasks);
        for (int s = 1; s < n; ++s) {
            State unanswered = invited;
            if (seats[s].state.compare_exchange_strong(unanswered, idle)) continue;
            auto has_left = [&] { return seats[s].state.load() == idle; };
            while (!has_left()) seats[0].await(has_left);
        }
        busy.store(false, std::memory_order_release);
        return completed;
    }

    void work(int seat) {
        std::atomic<State>& state = seats[seat].state;
        for (void (*done)() = nullptr;;) {
            // A withdrawn invitation also ends the sleep: more loops are likely to follow.
            seats[seat].await([&] { return state.load() == invited; });
            State expected = invited;
            if (!state.compare_exchange_strong(expected, working)) continue;
            if (const auto setup = worker_setup.load(); setup != done) (done = setup)();
            run_tasks(seat, [] { return true; });
            state.store(idle);
            seats[0].wake();
        }
    }
};

}  // namespace simdlearn
