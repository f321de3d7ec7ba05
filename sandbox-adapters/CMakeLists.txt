keyweir_module(sandbox-adapters USES base relay LIBRARIES PkgConfig::yaml PkgConfig::toml Boost::json)
