;;; Three bodies under gravity, as records of boxed floats. Input: the number of steps.

(define-record-type body (make-body mass place speed) body?
  (mass mass) (place place set-place!) (speed speed set-speed!))

(define (scale k v) (map (lambda (x) (* k x)) v))
(define (dot a b) (apply + (map * a b)))
(define (between a b) (map - (place b) (place a)))

(define bodies
  (list (make-body 10.0 '(0.0 0.0) '(0.0 -0.25))
        (make-body 1.0 '(2.0 0.0) '(0.0 2.25))
        (make-body 0.25 '(-7.0 0.5) '(0.0 -1.5))))

(define (each-pair visit)
  (do ((rest bodies (cdr rest))) ((null? rest))
    (for-each (lambda (other) (visit (car rest) other (between (car rest) other))) (cdr rest))))

(define (energy)
  (let ((total (apply + (map (lambda (it) (* 0.5 (mass it) (dot (speed it) (speed it)))) bodies))))
    (each-pair (lambda (a b gap) (set! total (- total (/ (* (mass a) (mass b)) (sqrt (dot gap gap)))))))
    total))

(define (step! dt)
  (each-pair (lambda (a b gap)
               (let ((pull (scale (/ dt (* (dot gap gap) (sqrt (dot gap gap)))) gap)))
                 (set-speed! a (map + (speed a) (scale (mass b) pull)))
                 (set-speed! b (map - (speed b) (scale (mass a) pull))))))
  (for-each (lambda (it) (set-place! it (map + (place it) (scale dt (speed it))))) bodies))

(display (energy))
(newline)
(do ((left (read) (- left 1))) ((zero? left)) (step! 1e-3))
(display (list (energy) (place (cadr bodies)) (body? (car bodies)) (body? bodies)))
(newline)
