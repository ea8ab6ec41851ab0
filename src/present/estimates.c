#include "present/estimates.h"

#include "util/text.h"

void phi_json_error(phi_json *json, const char *key, uint64_t error)
{
    if (json->has_errors)
        phi_json_uint(json, key, error);
}

void phi_json_errors(phi_json *json, phi_errors errors)
{
    phi_json_error(json, "error_bytes", errors.peak_bytes);
    phi_json_error(json, "live_error_bytes", errors.live_bytes);
    phi_json_error(json, "allocated_error_bytes", errors.allocated_bytes);
    phi_json_error(json, "growth_error_bytes", errors.growth_bytes);
    phi_json_error(json, "allocations_error", errors.allocations);
}

phi_shown phi_show_estimate(uint64_t value, uint64_t error, phi_shown (*show)(uint64_t))
{
    return error ? phi_show("%s ± %s", show(value).text, show(error).text) : show(value);
}

phi_shown phi_show_error(uint64_t error_bytes)
{
    return error_bytes ? phi_show("± %s", phi_show_bytes(error_bytes).text) : (phi_shown){""};
}

phi_shown phi_show_estimated_amount(phi_amount amount, uint64_t error_bytes, const char *unit)
{
    return phi_show("%s in %s%s %s%s",
                    phi_show_estimate(amount.bytes, error_bytes, phi_show_bytes).text,
                    error_bytes ? "about " : "", phi_show_count(amount.blocks).text, unit,
                    phi_plural(amount.blocks));
}
