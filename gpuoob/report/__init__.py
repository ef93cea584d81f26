"""Renderers of report data as text, JSON, HTML and figures. They run no analysis: `report_data` supplies the values."""
