module keyweir/soak

go 1.26
