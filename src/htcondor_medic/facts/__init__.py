"""Pure functions that each answer one question. Faults, conditions and the pool view all ask them."""
