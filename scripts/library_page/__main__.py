import shutil

from .pictures import pictures
from .reference import PAGE, PICTURES, current_page

shutil.rmtree(PICTURES, ignore_errors=True)
PICTURES.mkdir()
for name, picture in pictures():
    picture.save(PICTURES / f"{name}.png", optimize=True)
PAGE.write_text(current_page())
