constexpr = int32 = float32 = None
