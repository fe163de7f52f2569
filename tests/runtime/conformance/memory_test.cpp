// Buffers, views and copies.
#include <algorithm>
#include <cstring>
#include <random>

#include "fixture.h"

namespace weft::test {
namespace {

using Bytes = std::vector<uint8_t>;
constexpr int64_t kPoolBytes = 16'384;

/// A buffer, and what it should hold.
struct Pool {
    Pool(const Device& device, std::mt19937& random) : bytes(kPoolBytes) {
        for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
        whole = upload(device, {kPoolBytes}, bytes);
    }

    /// The offset of each byte of `view`, in the order of a packed array.
    static std::vector<int64_t> offsets(const View& view) {
        const weft_view_desc info = view.info();
        const int64_t size = weft_type_size(info.type);
        std::vector<int64_t> result = {static_cast<int64_t>(info.offset)};
        for (uint32_t axis = 0; axis <= info.rank; ++axis) {
            std::vector<int64_t> finer;
            for (const int64_t start : result) {
                for (int64_t i = 0; i < (axis < info.rank ? info.extents[axis] : size); ++i) {
                    finer.push_back(start + i * (axis < info.rank ? info.strides[axis] * size : 1));
                }
            }
            result = finer;
        }
        return result;
    }

    Bytes gather(const View& view) const {
        Bytes values;
        for (const int64_t offset : offsets(view)) values.push_back(bytes.at(offset));
        return values;
    }

    void scatter(const View& view, const Bytes& values) {
        size_t next = 0;
        for (const int64_t offset : offsets(view)) bytes.at(offset) = values.at(next++);
    }

    /// Packed half the time; otherwise with its axes in any order and direction, and with gaps.
    View random_view(weft_type type, const Extents& extents, bool may_broadcast, std::mt19937& random) const {
        const bool is_wild = random() % 2 == 0;
        std::vector<size_t> order = ramp<size_t>(extents.size());
        std::reverse(order.begin(), order.end());
        if (is_wild) std::shuffle(order.begin(), order.end(), random);
        Extents strides(extents.size());
        int64_t reach = 1;
        int64_t first = random() % 3 == 0 ? 0 : static_cast<int64_t>(random() % 19);
        for (const size_t axis : order) {
            const int64_t stride = reach + (is_wild ? static_cast<int64_t>(random() % 3) : 0);
            const int64_t direction = !is_wild                             ? 1
                                      : may_broadcast && random() % 5 == 0 ? 0
                                      : random() % 3 == 0                  ? -1
                                                                           : 1;
            strides[axis] = stride * direction;
            reach = stride * std::max<int64_t>(extents[axis], 1);
            if (direction < 0) first += reach - stride;
        }
        return {whole.buffer(), type, extents, strides, static_cast<uint64_t>(first) * weft_type_size(type)};
    }

    bool is_as_expected() const { return whole.read<uint8_t>() == bytes; }

    Bytes bytes;
    View whole;
};

template <typename Trial>
void for_random_shapes(std::mt19937& random, Trial trial) {
    for (int turn = 0; turn < 120 && !testing::Test::HasFailure(); ++turn) {
        SCOPED_TRACE(turn);
        Extents extents(random() % 4);
        for (int64_t& extent : extents) extent = random() % 20 == 0 ? 0 : static_cast<int64_t>(random() % 8 + 1);
        trial(std::vector{WEFT_U8, WEFT_F16, WEFT_F32, WEFT_I64}[turn % 4], extents);
    }
}

struct Memory : OnDevice {
    void copy_at_random(Pool& to, const Pool& from) {
        for_random_shapes(random, [&](weft_type type, const Extents& extents) {
            const View source = from.random_view(type, extents, true, random);
            const View destination = to.random_view(type, extents, false, random);
            destination.copy_from(source);
            to.scatter(destination, from.gather(source));
            EXPECT_TRUE(to.is_as_expected());
        });
    }

    std::mt19937 random{7};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};
WEFT_ON_EVERY_DEVICE(Memory);

TEST_P(Memory, ReadsAndWritesAnyViewAndNothingElse) {
    Pool pool(device, random);
    for_random_shapes(random, [&](weft_type type, const Extents& extents) {
        const View source = pool.random_view(type, extents, true, random);
        const View destination = pool.random_view(type, extents, false, random);
        Bytes values(Pool::offsets(source).size());
        source.read(values.data(), values.size());
        EXPECT_EQ(values, pool.gather(source));
        destination.write(values.data(), values.size());
        pool.scatter(destination, values);
        EXPECT_TRUE(pool.is_as_expected());
    });
}

TEST_P(Memory, CopiesBetweenBuffers) {
    Pool to(device, random);
    copy_at_random(to, Pool(device, random));
}

TEST_P(Memory, CopiesBetweenOverlappingViews) {
    Pool pool(device, random);
    copy_at_random(pool, pool);
}

TEST_P(Memory, CopiesAcrossDevices) {
    Pool here(device, random);
    Pool host(Device(instance, "cpu"), random);
    copy_at_random(here, host);
    copy_at_random(host, here);
    copy_at_random(here, Pool(open(), random));
}

TEST_P(Memory, CropsAndSlices) {
    const View box = upload(device, {2, 3, 4}, ramp<int16_t>(24));
    EXPECT_EQ(box.slice(0, 1).crop(0, 1, 2).crop(1, 3, 2, -2).read<int16_t>(), (std::vector<int16_t>{19, 17, 23, 21}));
    EXPECT_EQ(box.slice(2, 3).slice(1, 2).slice(0, 0).read<int16_t>(), std::vector<int16_t>{11});
    EXPECT_EQ(box.crop(1, 3, 0).extents(), (Extents{2, 0, 4}));
}

TEST_P(Memory, MovesLargeArrays) {
    const std::vector<int32_t> values = ramp<int32_t>(6'000'000);
    const View wide(device, WEFT_I32, {2000, 3001});
    wide.crop(1, 1, 3000).copy_from(upload(device, {2000, 3000}, values));
    EXPECT_TRUE(wide.crop(1, 1, 3000).read<int32_t>() == values);
}

TEST_P(Memory, WrapsWithNoCopy) {
    const View owner = upload(device, {8}, ramp<int32_t>(8));
    weft_buffer_desc desc = owner.buffer().info();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(desc.pointer) % 64, 0);
    int releases = 0;
    desc.release = [](void* context) { ++*static_cast<int*>(context); };
    desc.release_context = &releases;
    View(Buffer::wrap(device, desc), WEFT_I32, {7}, {}, 4).copy_from(owner.crop(0, 0, 7));
    device.finish();
    EXPECT_EQ(releases, 1);
    EXPECT_EQ(owner.read<int32_t>(), (std::vector{0, 0, 1, 2, 3, 4, 5, 6}));
}

TEST_P(Memory, WrapsAnotherUsersDevice) {
    const View owned = upload(device, {4}, ramp<int32_t>(4));
    device.finish();
    const Device guest(instance, GetParam().c_str(), device.info().native);
    const View borrowed(Buffer::wrap(guest, owned.buffer().info()), WEFT_I32, {4});
    borrowed.crop(0, 2, 2).copy_from(borrowed.crop(0, 0, 2));
    guest.destroy();
    EXPECT_EQ(owned.read<int32_t>(), (std::vector{0, 1, 0, 1}));
    EXPECT_EQ(View(Buffer::wrap(device, static_cast<char*>(nullptr), 0), WEFT_I32, {0}).read<int32_t>().size(), 0);
}

TEST_P(Memory, RefusesMoreThanItHas) {
    const auto desc = weft_buffer_desc{.size = sizeof(weft_buffer_desc), .bytes = 1ULL << 52U};
    weft_buffer* buffer = nullptr;
    weft_error error;
    const weft_status status = weft_buffer_create(device.get(), &desc, &buffer, &error);
    EXPECT_TRUE(status == WEFT_OUT_OF_MEMORY || status == WEFT_UNSUPPORTED) << status;
    EXPECT_NE(std::strstr(error.message, "4503599627370496"), nullptr) << error.message;
    EXPECT_EQ(upload(device, {2}, ramp<int32_t>(2)).read<int32_t>(), ramp<int32_t>(2));
}

TEST_P(Memory, UseAfterDestroyIsAnError) {
    const View view(Buffer(device, 16, "frame"), WEFT_I32, {4});
    const View other(device, WEFT_I32, {4});
    view.buffer().destroy();
    view.buffer().destroy();
    EXPECT_REFUSED(view.read<int32_t>(), WEFT_DESTROYED, "frame");
    EXPECT_REFUSED(other.copy_from(view), WEFT_DESTROYED, "frame");
    const Fence fence(device);
    device.destroy();
    device.destroy();
    EXPECT_REFUSED(other.write(ramp<int32_t>(4)), WEFT_DESTROYED, "device");
    EXPECT_REFUSED(Buffer(device, 1), WEFT_DESTROYED, "device");
    EXPECT_REFUSED(fence.wait(), WEFT_DESTROYED, "device");
    EXPECT_STREQ(device.info().driver, GetParam().c_str());
}

}  // namespace
}  // namespace weft::test
