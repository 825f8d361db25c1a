quire_test(common_test quire_flags quire_hub nlohmann_json::nlohmann_json)
