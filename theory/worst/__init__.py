"""True worst cases: over scales and stopping times, and over noise laws."""
