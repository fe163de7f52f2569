#include "runtime/core/error.h"

#include <stdarg.h>
#include <string.h>

namespace weft::runtime {
namespace {

class Printer {
  public:
    explicit Printer(weft_error& error)
        : at_(error.message + strlen(error.message)), last_(error.message + sizeof error.message - 1) {}

    void print(const char* format, va_list* values) {
        while (*format != 0) {
            if (*format == '%') {
                format = convert(format + 1, values);
            } else {
                put(*format++);
            }
        }
        *at_ = 0;
    }

  private:
    void put(char character) {
        if (at_ < last_) *at_++ = character;
    }

    void put_text(const char* text, size_t limit) {
        if (text == nullptr) text = "(null)";
        for (size_t i = 0; i < limit && text[i] != 0; ++i) put(text[i]);
    }

    void put_number(ULong number, unsigned base) {
        char digits[20];
        int count = 0;
        do {
            digits[count++] = "0123456789abcdef"[number % base];
            number /= base;
        } while (number != 0);
        while (count > 0) put(digits[--count]);
    }

    /// `longs` counts the l's.
    void put_integer(char conversion, int longs, va_list* values) {
        if (conversion == 'd') {
            const Long number = longs == 0   ? va_arg(*values, int)
                                : longs == 1 ? va_arg(*values, long)
                                             : va_arg(*values, Long);
            if (number < 0) put('-');
            put_number(number < 0 ? 0 - ULong(number) : ULong(number), 10);
            return;
        }
        const ULong number = longs == 0   ? va_arg(*values, unsigned)
                             : longs == 1 ? va_arg(*values, unsigned long)
                                          : va_arg(*values, ULong);
        put_number(number, conversion == 'x' ? 16 : 10);
    }

    /// Returns what follows the conversion. An unknown one ends the message, since its value cannot be skipped.
    const char* convert(const char* format, va_list* values) {
        size_t limit = SIZE_MAX;
        if (format[0] == '.' && format[1] == '*') {
            limit = static_cast<size_t>(va_arg(*values, int));
            format += 2;
        }
        int longs = 0;
        constexpr int kLongsInSize = sizeof(size_t) == sizeof(long) ? 1 : 2;
        for (; *format == 'l' || *format == 'z'; ++format) longs += *format == 'l' ? 1 : kLongsInSize;
        switch (*format) {
            case '%': put('%'); break;
            case 's': put_text(va_arg(*values, const char*), limit); break;
            case 'd':
            case 'u':
            case 'x': put_integer(*format, longs, values); break;
            default: return "";
        }
        return format + 1;
    }

    char* at_;
    char* last_;
};

}  // namespace

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): one copy of the code serves every message.
void append(weft_error* error, const char* format, ...) {
    if (error == nullptr) return;
    va_list values;
    va_start(values, format);
    Printer(*error).print(format, &values);
    va_end(values);
}

void append_shape(weft_error* error, weft_type type, uint32_t rank, const int64_t* extents) {
    append(error, "%s[", weft_type_name(type));
    for (uint32_t axis = 0; axis < rank; ++axis) append(error, "%s%lld", axis == 0 ? "" : ", ", Long{extents[axis]});
    append(error, "]");
}

weft_status labelled(weft_status status, const char* kind, const char* label, weft_error* error) {
    if (status != WEFT_OK && label != nullptr) append(error, " (%s \"%s\")", kind, label);
    return status;
}

weft_status out_of_memory(weft_error* error) { return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of host memory"); }

weft_status interrupted(weft_error* error) {
    return weft_error_set(error, WEFT_INTERRUPTED, "the run was interrupted");
}

weft_status null_argument(const char* function, weft_error* error) {
    return weft_error_set(error, WEFT_INVALID_ARGUMENT, "%s was given NULL for an argument that it needs", function);
}

}  // namespace weft::runtime

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): it is part of a C interface.
weft_status weft_error_set(weft_error* error, weft_status status, const char* format, ...) {
    if (error == nullptr) return status;
    error->message[0] = 0;
    va_list values;
    va_start(values, format);
    weft::runtime::Printer(*error).print(format, &values);
    va_end(values);
    return status;
}
