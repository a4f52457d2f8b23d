"""What people look at: HTML reports, charts, thumbnails and mask overlays."""
