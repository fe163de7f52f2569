// Waiting on a word through condition variables. Apple's systems have no public futex before macOS 14.4 and iOS 17.4.
#include <pthread.h>

#include "runtime/platform/system.h"

namespace weft::runtime::platform {
namespace {

/// Words share these, so a sleeper may wake for another's.
struct Place {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
};

constexpr size_t kPlaces = 13;  // A prime, since the words are often a cache line apart.
constinit Place places[kPlaces];

/// A forked child has none of the threads that held a mutex or slept.
void forget_sleepers() {
    for (Place& place : places) place = {};
}

Place& place_of(const std::atomic<uint32_t>& word) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, forget_sleepers); });
    return places[reinterpret_cast<uintptr_t>(&word) % kPlaces];
}

}  // namespace

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value) {
    Place& place = place_of(word);
    pthread_mutex_lock(&place.mutex);
    if (word == value) pthread_cond_wait(&place.changed, &place.mutex);
    pthread_mutex_unlock(&place.mutex);
}

void wake_all(const std::atomic<uint32_t>& word) {
    Place& place = place_of(word);
    pthread_mutex_lock(&place.mutex);  // A sleeper that saw the old value is now waiting.
    pthread_cond_broadcast(&place.changed);
    pthread_mutex_unlock(&place.mutex);
}

void sleep_with_bit(const std::atomic<uint32_t>& word, uint32_t value, uint32_t /*bit*/) { sleep_while(word, value); }
void wake_by_mask(const std::atomic<uint32_t>& word, uint32_t /*mask*/) { wake_all(word); }

}  // namespace weft::runtime::platform
