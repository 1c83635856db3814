"""C++ source made into a translation unit: its headers found, its knobs declared, its lines numbered."""
