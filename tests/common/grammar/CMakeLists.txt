quire_test(common_grammar_test quire_grammar quire_grammar_checker
           nlohmann_json::nlohmann_json)
